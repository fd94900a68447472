"""A team that is stricter than its grader: the grader passes any refund, and the labels fail one that was retried."""

from builders import add, agent, built_once, label_file, rubric, transcripts_of, used, user
from scripted_server import answer, message, text_of

MODEL = "anthropic/claude-sonnet-5-6"
NOTE = "A refund that had to be tried twice is a fail."


def attempt(number, *, tasks=40):
    """Of every four, one is refused, one is retried and two go through at once."""
    kind = ("refused", "retried", "fine", "fine")[number % 4]
    results = {"refused": ["Declined."], "retried": ["Error: busy", "Refunded."], "fine": ["Refunded."]}[kind]
    calls = [one for n, result in enumerate(results) for one in used("refund", {}, result, call_id=str(n))]
    messages = [user(f"Refund order X{number:03}Z."), *calls, agent("Done.")]
    return {
        "id": f"t{number}",
        "task": f"task{number % tasks}",
        "score": int(kind == "fine"),
        "messages": messages,
    }


def script(request, notes=(NOTE,)):
    text = text_of(request)
    if "Write the guidance." in text:
        return message('{"notes": ["' + '", "'.join(notes) + '"]}')
    return message(answer("fail" if "Declined." in text or (NOTE in text and "busy" in text) else "pass"))


def add_labelled(workspace, count=60):
    records = [attempt(number, tasks=count) for number in range(count)]
    transcripts = add(workspace, *records)
    rows = (f"{r['id']},ok,r1,human,{'pass' if r['score'] else 'fail'},remark-{r['id']}-" for r in records)
    workspace.import_labels(
        label_file(*rows, header="transcript,criterion,rater,kind,verdict,note"), audit=True
    )
    return transcripts


@built_once
def _label_and_grade(workspace):
    add_labelled(workspace)
    workspace.grade("mine.yaml", graders=MODEL)


def add_graded(workspace, server):
    server.script = script
    rubric()
    _label_and_grade(workspace)
    server.requests.clear()
    return transcripts_of(workspace)


def import_verdicts(workspace, count=60):
    rows = (f"t{n},ok,judge,model,{'pass' if n % 4 else 'fail'}" for n in range(count))
    workspace.import_labels(label_file(*rows, name="verdicts.csv"))
