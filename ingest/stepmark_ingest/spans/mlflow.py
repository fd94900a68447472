"""MLflow's attributes in OpenInference's names. Each of its values is JSON inside a string."""

from stepmark_core.text import parsed
from stepmark_ingest.values import Json, dig, mapping


def translated(written: Json) -> Json:
    flat = {key: parsed(value) if isinstance(value, str) else value for key, value in written.items()}
    kind, asked, answer = (flat.get(f"mlflow.span{name}") for name in ("Type", "Inputs", "Outputs"))
    usage = {
        f"gen_ai.usage.{name}": count for name, count in mapping(flat.get("mlflow.chat.tokenUsage")).items()
    }
    known = {
        "openinference.span.kind": "LLM" if kind == "CHAT_MODEL" else kind,
        "input.value": asked,
        "output.value": answer,
        "llm.model_name": flat.get("mlflow.llm.model") or dig(answer, "model") or dig(asked, "model"),
        "llm.cost.total": dig(flat.get("mlflow.llm.cost"), "total_cost"),
        "gen_ai.tool.definitions": flat.get("mlflow.chat.tools"),
        "tool_call.id": flat.get("tool_call_id"),
    }
    return usage | known | flat
