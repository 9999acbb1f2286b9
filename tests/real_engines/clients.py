"""Unchanged clients: clients.py NAME URL [MODEL_FOLDER]. Each prints what it has got, as JSON."""

import json
import sys
import tempfile
from pathlib import Path

TEXTS = json.loads(sys.stdin.read())


def langchain(url, **settings):
    from langchain_openai import OpenAIEmbeddings

    client = OpenAIEmbeddings(model="m", base_url=url + "/v1", api_key="none", **settings)
    return [*client.embed_documents(TEXTS[1:]), client.embed_query(TEXTS[0])]


def langchain_with_text(url):
    return langchain(url, check_embedding_ctx_length=False)


def cohere(url):
    import cohere

    request = {"model": "m", "query": TEXTS[0], "documents": TEXTS[1:], "top_n": 3}
    replies = [
        kind(api_key="none", base_url=url).rerank(**request)
        for kind in (cohere.Client, cohere.ClientV2)
    ]
    return [[[each.index, each.relevance_score] for each in reply.results] for reply in replies]


def lm_eval(url, model):
    """Each question's first answer is the right one. Gives the accuracy and all scores."""
    import lm_eval

    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "questions.jsonl")
        data.write_text("\n".join(json.dumps({"q": q, "a": answers}) for q, *answers in TEXTS))
        task = {
            "task": "questions",
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": str(data)}, "cache_dir": folder},
            "test_split": "test",
            "output_type": "multiple_choice",
            "doc_to_text": "q",
            "doc_to_choice": "a",
            "doc_to_target": 0,
            "metric_list": [{"metric": "acc"}],
        }
        settings = {"model": "m", "base_url": url + "/v1/completions", "tokenizer": model}
        result = lm_eval.simple_evaluate("local-completions", settings, [task], batch_size=4)
    scores = [
        each for sample in result["samples"]["questions"] for each in sample["filtered_resps"]
    ]
    return {"accuracy": result["results"]["questions"]["acc,none"], "scores": scores}


def agents(url):
    """One run for each text, each going on from the last. Gives the runs' answers."""
    import agents
    import openai

    @agents.function_tool
    def weather(city: str) -> str:
        return f"9 degrees in {city}"

    agents.set_tracing_disabled(True)
    agents.set_default_openai_client(openai.AsyncOpenAI(base_url=url + "/v1", api_key="none"))
    agent = agents.Agent(name="Guide", instructions="Be brief.", model="m", tools=[weather])
    answers, last = [], None
    for text in TEXTS:
        run = agents.Runner.run_sync(
            agent, text, previous_response_id=last, auto_previous_response_id=True
        )
        answers.append(run.final_output)
        last = run.last_response_id
    return answers


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
