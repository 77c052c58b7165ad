"""What becomes of work that has begun, when its results are no longer wanted."""

import threading

import pytest

from veilcap.base.threads import prefetch, side_by_side


@pytest.fixture
def halfway():
    """A `prefetch` whose one thread is held in task 1, with task 2 waiting."""
    begun, release, done = threading.Event(), threading.Event(), []

    def work(task):
        if task:
            begun.set()
            release.wait(60)
        done.append(task)

    results = prefetch(work, range(9), threads=1, queued=2)
    next(results)
    assert begun.wait(60)
    yield results, release, done
    release.set()


def test_its_caller_waits_for_work_that_has_begun(halfway):
    results, release, done = halfway
    threading.Timer(0.2, release.set).start()
    results.close()
    assert 1 in done


def test_another_thread_never_waits(halfway):
    """The garbage collector closes it on any thread, such as the one that does the work's I/O."""
    results, _, done = halfway
    collector = threading.Thread(target=results.close)
    collector.start()
    collector.join(10)
    assert (collector.is_alive(), done) == (False, [0])


def test_calls_side_by_side_meet_and_the_first_is_on_the_callers_thread():
    together, threads = threading.Barrier(3, timeout=60), []

    def longest():
        threads.append(threading.current_thread())
        together.wait()

    side_by_side(longest, together.wait, together.wait)
    assert threads == [threading.current_thread()]


def test_an_error_on_the_side_is_raised():
    with pytest.raises(ZeroDivisionError):
        side_by_side(list, lambda: 1 / 0)
