from streamhmm.presentation.terminal import printable as printable
