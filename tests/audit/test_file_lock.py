"""Checks the lock on a file. Two locks in one process exclude each other as those of two processes do."""

from concurrent.futures import ThreadPoolExecutor

from audit.file_lock import FileLock


def test_shared_holders_admit_each_other_and_keep_an_exclusive_one_out(tmp_path):
    path = tmp_path / "new folder" / "lock"
    with FileLock(path) as writer:
        with FileLock(path) as first, FileLock(path) as second:
            assert first.try_acquire(shared=True)
            assert second.try_acquire(shared=True)
            assert not writer.try_acquire()
        assert writer.try_acquire()


def test_a_blocked_thread_holds_the_lock_once_it_is_released(tmp_path):
    path = tmp_path / "lock"
    with ThreadPoolExecutor() as threads, FileLock(path) as waiter, FileLock(path) as holder:
        holder.acquire_blocking()
        waiting = threads.submit(waiter.acquire_blocking)
        assert not waiting.done()
        holder.release()
        waiting.result()
        assert not holder.try_acquire()
