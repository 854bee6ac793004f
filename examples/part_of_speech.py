"""Tags words with their parts of speech, by a model counted from a few tagged sentences.

Run it with no arguments. The sentences were made up for it, and their tags are model-labelled.
"""

from streamhmm import fit

TAGGED = """
the/DET pump/NOUN runs/VERB
a/DET cold/ADJ engine/NOUN starts/VERB slowly/ADV
they/PRON pump/VERB the/DET water/NOUN
we/PRON water/VERB the/DET dry/ADJ plants/NOUN
the/DET old/ADJ fan/NOUN stops/VERB often/ADV
the/DET water/NOUN leaks/VERB slowly/ADV
we/PRON check/VERB the/DET small/ADJ leaks/NOUN
a/DET check/NOUN finds/VERB the/DET fault/NOUN
they/PRON dry/VERB the/DET wet/ADJ filter/NOUN
we/PRON filter/VERB the/DET cold/ADJ water/NOUN
"""
NEW = ["they water the pump", "the dry pump leaks often", "we pump the rusty water"]


def main():
    sentences = [[pair.split("/") for pair in line.split()] for line in TAGGED.strip().splitlines()]
    model = fit(
        [{"word": [word for word, _ in sentence]} for sentence in sentences],
        labels=[[tag for _, tag in sentence] for sentence in sentences],
        emission="categorical",
        initial="free",  # a sentence does not start just anywhere
    )
    for sentence in NEW:
        words = sentence.split()
        # An unknown word is a missing reading: its neighbours decide its tag.
        known = [word if word in model.emission.symbols else None for word in words]
        tags = [model.states[state] for state in model.viterbi(known)]
        print(*(f"{word}/{tag}" for word, tag in zip(words, tags, strict=True)))


if __name__ == "__main__":
    main()
