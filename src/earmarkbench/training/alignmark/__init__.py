"""AlignMark's training, following sections 4.3 and 5.1 of its paper."""
