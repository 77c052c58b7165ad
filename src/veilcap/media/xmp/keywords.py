"""A job's keywords in `dc:subject`, beside people's own.

A keyword is the job's only while the packet's marks say so. One that a person has added or deleted
is theirs from then on, and no job adds or removes it.
"""

from collections.abc import Iterable, Sequence

from veilcap.media.xmp.packet import KeywordMarks, Packet, keyword_digest


def write_keywords(
    packet: Packet, keywords: Sequence[str], vocabulary: str | None, photo: str | None
) -> None:
    """They replace a job's earlier ones. `vocabulary` and `photo` identify what they came from."""
    remove_our_keywords(packet)
    ours = _not_yet_seen(packet, keywords)
    packet.add_subjects(ours)
    packet.keyword_marks = packet.keyword_marks._replace(
        ours=[keyword_digest(keyword) for keyword in ours], vocabulary=vocabulary, photo=photo
    )


def remove_our_keywords(packet: Packet) -> None:
    """What people have added or deleted since they were written is noted first."""
    marks, present = packet.keyword_marks, packet.our_keywords
    deleted = set(marks.ours) - {keyword_digest(keyword) for keyword in present}
    theirs = sorted({*marks.theirs, *deleted, *_digests(packet.keywords)})
    packet.remove_subjects(present)
    packet.keyword_marks = marks._replace(ours=[], theirs=theirs, vocabulary=None, photo=None)


def show_their_keywords(packet: Packet, elsewhere: Sequence[str]) -> None:
    """Add people's keywords from the photo and its other sidecars, which `dc:subject` would hide.

    A list that a person made before any job came lacks them on purpose. Only later ones join it.
    """
    is_their_choice = bool(packet.keywords) and packet.keyword_marks == KeywordMarks()
    remove_our_keywords(packet)
    if not is_their_choice:
        packet.add_subjects(_not_yet_seen(packet, elsewhere))
    marks = packet.keyword_marks
    packet.keyword_marks = marks._replace(theirs=sorted({*marks.theirs, *_digests(elsewhere)}))


def _not_yet_seen(packet: Packet, keywords: Iterable[str]) -> list[str]:
    """Those that no person has added to `packet` or deleted from it, as far as its marks tell."""
    theirs = set(packet.keyword_marks.theirs)
    return [keyword for keyword in keywords if theirs.isdisjoint(_digests([keyword]))]


def _digests(keywords: Iterable[str]) -> set[str]:
    """Of each as it is and in lower case, so that a person's "Dog" stands for "dog" too."""
    return {keyword_digest(form) for keyword in keywords for form in (keyword, keyword.casefold())}
