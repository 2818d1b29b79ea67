from whatifd.replay.workers.descendants import kill_all


def test_parents_end_before_their_children():
    ended = []

    class Process(int):
        def kill(self):
            ended.append(self)

    parents_first = [Process(pid) for pid in (30, 10, 20)]
    kill_all(lambda: parents_first)
    assert ended == parents_first
