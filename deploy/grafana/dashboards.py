"""Writes the Grafana dashboards into the chart: ./dev exec python -m deploy.grafana.dashboards"""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana.panels import (
    Panel,
    board,
    figure,
    graph,
    mean,
    percentiles,
    quantile,
    rate,
    series,
    total,
)

FOLDER = Path(__file__).resolve().parent.parent / "helm" / "canvass" / "dashboards"

type Rows = dict[str, list[Panel]]


def callers() -> list[Panel]:
    def by_caller(name: str) -> dict[str, str]:
        return {"{{caller}}": rate(series(f"caller_{name}_total", by_model=False), "caller")}

    used = series("request_memory_bytes", by_model=False)
    limit = series("request_memory_limit_bytes", by_model=False)
    return [
        graph("Calls", "reqps", by_caller("requests"), "By the name of the key.", stacked=True),
        graph("Tokens", "ops", by_caller("tokens"), "Read and generated.", stacked=True),
        graph("Cached tokens", "ops", by_caller("cached_tokens"), "Not computed.", stacked=True),
        graph("Refusals", "reqps", by_caller("refusals"), "For overload or rate.", stacked=True),
        graph(
            "Waiting requests",
            "short",
            {"{{model}}": total(series("queue_waiting_requests"), "model")},
            "Those that wait for their caller's turn in a full queue.",
        ),
        graph(
            "Request memory",
            "percentunit",
            {"fullest": f"max({used} / {limit})"},
            "The share of --request-memory that calls hold. One caller gets up to 75%.",
        ),
    ]


def question_sets() -> list[Panel]:
    def by_outcome(name: str) -> dict[str, str]:
        return {"{{set}}, {{outcome}}": rate(series(name, by_model=False), "set, outcome")}

    spent, full = (
        rate(series("probe_tokens_total", f'reading="{reading}"', by_model=False), "set")
        for reading in ("spent", "full")
    )
    return [
        graph(
            "Decisions",
            "ops",
            by_outcome("decisions_total"),
            "More unfamiliar ones mean that the states have drifted.",
            stacked=True,
        ),
        graph(
            "Probes",
            "ops",
            by_outcome("probe_questions_total"),
            "Questions answered from the state alone, or escalated.",
            stacked=True,
        ),
        graph(
            "Work saved by probes",
            "percentunit",
            {"{{set}}": f"1 - {spent} / {full}"},
            "In tokens times layers, against the full reading.",
        ),
    ]


def overview() -> Rows:
    calls = series("requests_total", by_model=False)
    faults = series(
        "requests_total", 'code=~"INTERNAL|UNKNOWN|UNAVAILABLE|ABORTED"', by_model=False
    )
    refusals = series("refusals_total", by_model=False)
    fault_share = f"({rate(faults)} or vector(0)) / {rate(calls)}"
    queued, limit = series("queue_tokens"), series("queue_limit_tokens")
    ready_workers = f"sum(max by (namespace, worker) ({series('worker_up')}))"
    generated = series("generated_tokens_total")
    evaluations = rate(series("generation_evaluations_total"), "mode")
    p99 = quantile(0.99, "request_duration_seconds")
    return {
        "Now": [
            figure("Calls", "reqps", rate(calls), "Over gRPC and HTTP, for every model."),
            figure("Server errors", "percentunit", fault_share, "Not the caller's fault."),
            figure("Refused", "percentunit", f"{rate(refusals)} / {rate(calls)}", "For overload."),
            figure("Latency, p99", "s", p99, "From tokenising a state to its answers."),
            figure("Queue in use", "percentunit", f"max({queued} / {limit})", "The fullest queue."),
            figure("Ready workers", "none", ready_workers, "Those that some scheduler can use."),
        ],
        "Rate": [
            graph(
                "Calls",
                "reqps",
                {"{{method}}": rate(calls, "method")},
                "For every model.",
                stacked=True,
            ),
            graph(
                "Questions",
                "ops",
                {"{{model}}": rate(series("questions_total"), "model")},
                "Questions answered.",
            ),
            graph(
                "Input tokens",
                "ops",
                {
                    "all": rate(series("input_tokens_total")),
                    "cached": rate(series("cached_tokens_total")),
                },
                "Workers compute the gap between the two.",
            ),
        ],
        "Errors": [
            graph(
                "Calls by status",
                "reqps",
                {"{{code}}": rate(calls, "code")},
                "HTTP calls are counted under gRPC's codes.",
                stacked=True,
            ),
            graph(
                "Refusals",
                "reqps",
                {"{{reason}}": rate(refusals, "reason")},
                "By the bound of the queue that was met.",
                stacked=True,
            ),
            graph(
                "Retries",
                "reqps",
                {"{{model}}": rate(series("retries_total"), "model")},
                "Requests sent again because a worker died or stalled.",
            ),
        ],
        "Callers": callers(),
        "Latency": [
            graph(
                "Whole request",
                "s",
                percentiles("request_duration_seconds"),
                "From tokenising a state to its answers.",
            ),
            graph(
                "Waiting",
                "s",
                percentiles("request_queue_seconds"),
                "In a worker's queue. If this grows, add workers.",
            ),
            graph(
                "Computing",
                "s",
                percentiles("request_compute_seconds"),
                "From the first pass to the end of the last.",
            ),
        ],
        "Generation": [
            graph(
                "Generated tokens",
                "ops",
                {"{{mode}}": rate(generated, "mode")},
                "Of finished generations.",
                stacked=True,
            ),
            graph(
                "Tokens for each evaluation",
                "short",
                {"{{mode}}": f"{rate(generated, 'mode')} / {evaluations}"},
                "Above 1 when a denoising step settles several.",
            ),
            graph(
                "Whole generation",
                "s",
                percentiles("generation_duration_seconds"),
                "From tokenising a prompt to the end of its reply.",
            ),
        ],
        "Saturation": [
            graph(
                "Queued tokens",
                "short",
                {"{{model}}": total(queued, "model"), "limit of {{model}}": total(limit, "model")},
                "Admitted and not yet answered, over all schedulers.",
            ),
            graph(
                "Queued requests",
                "short",
                {"{{model}}": total(series("queue_requests"), "model")},
                "Admitted and not yet answered, over all schedulers.",
            ),
            graph(
                "Workers' busy time",
                "percentunit",
                {"{{worker}}": rate(series("worker_pass_seconds_sum"), "worker")},
                "The share of time in passes. A busy worker may still have room in each batch.",
            ),
        ],
    }


def strategies() -> Rows:
    choices = series("strategy_choices_total")
    errors = "prediction_error_ratio"
    strategy = "{{strategy}}"

    def by_questions(title: str, share: float) -> Panel:
        query = quantile(share, "request_duration_seconds", "strategy, questions")
        return graph(
            title,
            "s",
            {"{{questions}} questions, {{strategy}}": query},
            "By the number of questions in the request.",
        )

    def crossover(state: str, title: str) -> Panel:
        points = series("crossover_questions", f'state="{state}"')
        description = (
            "The fewest 24-token questions at which a strategy is chosen. "
            "One that is never chosen has no line."
        )
        return graph(
            title, "none", {strategy: f"avg by (strategy) ({points} < +Inf)"}, description
        ).span(6)

    return {
        "Mix": [
            graph(
                "Strategies",
                "reqps",
                {strategy: rate(choices, "strategy")},
                "States answered by each.",
                stacked=True,
            ),
            graph(
                "Reasons",
                "reqps",
                {"{{reason}}": rate(choices, "reason")},
                "remeasure is a run that keeps a prediction true.",
                stacked=True,
            ),
            graph(
                "Request sizes",
                "reqps",
                {
                    "{{questions}} questions": rate(
                        series("request_duration_seconds_count"), "questions"
                    )
                },
                "By the number of questions in the request.",
                stacked=True,
            ),
        ],
        "Question sets": question_sets(),
        "Latency by question count": [
            by_questions("Median", 0.5),
            by_questions("p90", 0.9),
            by_questions("p99", 0.99),
        ],
        "Crossovers": [
            crossover("new_32", "New state of 32 tokens"),
            crossover("new_512", "New state of 512 tokens"),
            crossover("new_4096", "New state of 4,096 tokens"),
            crossover("cached_512", "Cached state of 512 tokens"),
        ],
        "Prediction error": [
            graph(
                title,
                "percentunit",
                {strategy: quantile(share, errors, "strategy")},
                "|predicted / actual - 1|, for requests that had their passes to themselves.",
            ).span(12)
            for title, share in (("Median error", 0.5), ("p90 error", 0.9))
        ],
    }


def workers() -> Rows:
    def each(title: str, unit: str, query: str, description: str) -> Panel:
        return graph(title, unit, {"{{worker}}": query}, description)

    def gauge(name: str) -> str:
        return total(series(f"worker_{name}"), "worker")

    def per_second(name: str) -> str:
        return rate(series(f"worker_{name}"), "worker")

    hits = f"{per_second('cache_hit_tokens_total')} / {per_second('cache_query_tokens_total')}"
    gpu_memory = total(series("worker_gpu_memory_bytes"), "worker, kind")
    return {
        "Load": [
            each("Requests", "reqps", per_second("requests_total"), "Finished, with any status."),
            each(
                "Queued tokens",
                "short",
                gauge("queue_tokens"),
                "Waiting or running. The chart scales on their mean.",
            ),
            each(
                "Computed tokens",
                "ops",
                per_second("batch_tokens_sum"),
                "Those that went through the model.",
            ),
        ],
        "Batches": [
            each(
                "Tokens in a pass",
                "short",
                mean("worker_batch_tokens", "worker"),
                "The mean. At --pass-tokens the worker is full.",
            ),
            each(
                "Requests in a pass", "short", mean("worker_batch_requests", "worker"), "The mean."
            ),
            each(
                "Time of a pass, p90",
                "s",
                quantile(0.9, "worker_pass_seconds", "worker"),
                "A new request waits for the pass in progress.",
            ),
        ],
        "Cache": [
            each("Hit rate", "percentunit", hits, "The share of input tokens that were cached."),
            each(
                "Filled",
                "percentunit",
                f"{gauge('cache_bytes')} / {gauge('cache_capacity_bytes')}",
                "It fills and stays full, which is healthy.",
            ),
            each(
                "Pinned",
                "percentunit",
                gauge("cache_pinned_ratio"),
                "Set aside for running requests. Near 100%, requests wait for room.",
            ),
        ],
        "Memory": [
            each(
                "Resident",
                "bytes",
                gauge("resident_memory_bytes"),
                "Of the process, with the weights that it has mapped.",
            ).span(12),
            graph(
                "Prefix cache",
                "bytes",
                {
                    "{{worker}}": gauge("cache_bytes"),
                    "budget of {{worker}}": gauge("cache_capacity_bytes"),
                },
                "The budget is --cache-size.",
            ).span(12),
        ],
        "GPU": [
            graph(
                "GPU memory",
                "bytes",
                {"{{worker}} {{kind}}": gpu_memory},
                "On the first rank's GPU.",
            ),
            graph(
                "Passes",
                "ops",
                {"{{path}}": rate(series("worker_passes_total"), "path")},
                "Replayed from a CUDA graph, or launched kernel by kernel.",
                stacked=True,
            ),
            each(
                "Split passes",
                "ops",
                per_second("pass_splits_total"),
                "Those that ran out of memory and were run in parts.",
            ),
        ],
    }


def generate() -> dict[str, str]:
    """Each file's name and text."""
    encoder = JSONEncoder(sort_keys=True, indent=1)
    return {
        f"{rows.__name__}.json": encoder.encode(board(rows.__name__, rows())) + "\n"
        for rows in (overview, strategies, workers)
    }


if __name__ == "__main__":
    for name, text in generate().items():
        (FOLDER / name).write_text(text)
