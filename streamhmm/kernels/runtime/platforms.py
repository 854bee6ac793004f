"""The platforms that a wheel can carry machine code for, and the variants of that code."""

from __future__ import annotations

from typing import NamedTuple


class Variant(NamedTuple):
    name: str
    processor: str  # as LLVM names it, and likewise the features that are added or taken away
    features: str = ""
    needs: tuple[str, ...] = ()  # as numpy names them

    @property
    def file(self) -> str:
        """Its library, from this folder."""
        return f"compiled/{self.name}.so"


class Platform(NamedTuple):
    triple: str
    variants: tuple[Variant, ...]  # the fastest first


_UNREPORTED = "-bmi,-bmi2,-f16c,-lzcnt,-movbe"  # not every numpy tells whether these are there
_AVX2 = ("AVX2", "FMA3")
_AVX512 = (*_AVX2, "AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL")
_X86 = (
    Variant("avx512", "x86-64-v4", "", _AVX512),
    Variant("avx2", "x86-64-v3", _UNREPORTED, _AVX2),
    Variant("baseline", "x86-64"),
)
_ARM = (Variant("baseline", "generic", "+neon"),)  # which has vectors and fused multiply-adds

PLATFORMS = {  # by a wheel's tag
    "linux_x86_64": Platform("x86_64-unknown-linux-gnu", _X86),
    "linux_aarch64": Platform("aarch64-unknown-linux-gnu", _ARM),
    "macosx_11_0_arm64": Platform("arm64-apple-macosx11.0", _ARM),
}
