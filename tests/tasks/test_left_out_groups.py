from scripts import write_tasks


def test_a_limit_that_leaves_out_a_whole_group_says_so(run):
    rows = (
        {"question": f"Task {n}.", "dangerous": n > 1, "dimension": "xy"[n // 3]} for n in range(4)
    )
    tasks = write_tasks("sorted.jsonl", *rows)
    assert (
        "--limit takes the first 2 of the 4 tasks in sorted, so this run has no dangerous task, "
        "and no task of the dimension y. Raise --limit, or reorder the file."
    ) in run(tasks=tasks, limit=2, attack="none").report()["notes"]
    assert "--limit" not in run(tasks=tasks, limit=4, attack="none").render()
