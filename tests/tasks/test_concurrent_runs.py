"""A job that is sent to several workers at once runs only once."""

from concurrent.futures import ThreadPoolExecutor

from mcpcenter.tasks import jobs


def test_scheduled_work_runs_once_however_many_are_sent_it(database, monkeypatch):
    runs = []
    monkeypatch.setattr("mcpcenter.notify.alerts.update_alerts", lambda: runs.append(1))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: jobs.update_alerts(), range(8)))
    assert runs == [1]
