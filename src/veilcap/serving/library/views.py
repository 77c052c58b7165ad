"""What the page has asked, kept in the server's memory so that Back and a reload can ask again.

Browsers write their addresses and history to disk, so the page puts only a random name there.
"""

from collections import OrderedDict

from starlette.exceptions import HTTPException

from veilcap.serving.library.messages import Question

MOST_VIEWS = 2000


class Views:
    """Used by the event loop alone, so it needs no lock."""

    def __init__(self) -> None:
        self._questions: OrderedDict[str, Question] = OrderedDict()

    def keep(self, name: str, question: Question) -> None:
        self._questions[name] = question
        self._questions.move_to_end(name)
        if len(self._questions) > MOST_VIEWS:
            self._questions.popitem(last=False)

    def recall(self, name: str) -> Question:
        if name not in self._questions:
            raise HTTPException(404, "the server does not hold that view, or no longer does")
        self._questions.move_to_end(name)
        return self._questions[name]
