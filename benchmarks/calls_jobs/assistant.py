"""An assistant of three calls, as main has it and as a pull request of the kind `CHANGE` has it."""

import os

CASES = [{"id": f"t{topic}q{n}", "topic": f"t{topic}"} for topic in range(14) for n in range(15)]
EDITED = {
    "nothing": (),
    "one capability": (1,),
    "a drop": (1,),
    "the last prompt": (2,),
    "every prompt": (0, 1, 2),
}


def prompts(side, case):
    """Each is followed by the reply to the one before."""
    change, texts = os.environ["CHANGE"], ["Classify", f"Answer on {case['topic']}", "Finish"]
    is_touched = side == "branch" and (case["topic"] == "t0" or EDITED[change] != (1,))
    edit = " badly" if change == "a drop" else f" in wording {os.environ['NUMBER']}"
    return [
        f"{case['id']}: {text}{edit * (is_touched and n in EDITED[change])}" for n, text in enumerate(texts)
    ]
