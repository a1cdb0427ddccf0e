"""Planted losses fail and are named; what chance does to an extraction passes."""

import json
import random

import networkx as nx
import pytest

from rag_eval_pipeline_tests.support.extractions import (
    extraction,
    microsofts_sample,
    of_one_kind,
    redrawn,
    rewritten,
    without_edges,
    without_source,
    write_graphrag,
    write_lightrag,
    write_neo4j,
)

GRAPH = extraction()
HUB = max(GRAPH, key=GRAPH.degree)


def diff(project, before, after, *flags, write=write_lightrag):
    for name, graph in (("before", before), ("after", after)):
        source = (f"--{flag}={path}" for flag, path in write(graph, project.root / name).items())
        assert (
            project.rag_eval(
                "graph", "health", *source, "--identities", f"--output={name}.json"
            ).code
            < 2
        )
    return project.rag_eval("graph", "diff", "before.json", "after.json", *flags)


def losses(*given, **named):
    done = diff(*given, **named)
    said = " ".join(done.stderr.partition("Fail:")[2].split())
    assert done.code == int(bool(said)), done.stderr
    return said


def old_lightrag(graph, folder):
    return write_lightrag(graph, folder, file_paths=False)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("write", [write_lightrag, write_graphrag, write_neo4j])
def test_planted_losses_fail_and_harmless_changes_pass(project, write, seed):
    graph, rng = extraction(seed), random.Random(seed)
    said = losses(project, graph, without_edges(graph, 1 / 3, rng), write=write)
    assert "The graph lost 33% of its distinct relations" in said
    said = losses(project, graph, without_source(graph, f"doc{seed}.md"), write=write)
    assert f"The document 'doc{seed}.md' lost its entities" in said
    said = losses(project, graph, of_one_kind(graph, "UNKNOWN"), write=write)
    assert "placeholder for a kind went from 0% to 100%" in said
    (same,) = diff(project, graph, rewritten(graph, rng), write=write).json
    assert (same["node_jaccard"], same["relation_jaccard"]) == (1, 1)
    assert not losses(project, graph, rewritten(redrawn(graph, 0.05, rng), rng), write=write)


def test_the_same_on_microsofts_sample(project):
    graph, rng = microsofts_sample(), random.Random(0)

    def lost(changed):
        return losses(project, graph, changed, write=write_graphrag)

    said = lost(without_edges(graph, 1 / 3, rng))
    assert (
        "lost 33% of its distinct relations" in said
        and "The ten best-connected entities lost" in said
    )
    assert "The document 'dulce.txt' lost its entities" in lost(without_source(graph, "dulce.txt"))
    units = {unit for _, own in graph.nodes(data="units") for unit in own}
    for unit in units:
        assert f"The text unit '{unit}' lost its entities" in lost(without_source(graph, unit))
    assert "placeholder for a kind" in lost(of_one_kind(graph, ""))
    assert not any(lost(rewritten(redrawn(graph, 0.05, rng), rng)) for _ in range(5))


@pytest.mark.parametrize("seed", range(4))
def test_another_run_passes_unless_it_lost_a_document(project, seed):
    first, second = (extraction(seed, 30, recall=0.9, run=run) for run in (1, 2))
    assert diff(project, first, second).json[0]["relation_jaccard"] < 0.75
    assert not losses(project, first, second)
    assert "'doc4.md' lost" in losses(project, first, without_source(second, "doc4.md"))


def test_a_lost_document_is_found_by_its_text_units_where_no_file_is_named(project):
    said = losses(project, GRAPH, without_source(GRAPH, "doc3.md"), write=old_lightrag)
    assert all(f"'chunk-3-{unit}'" in said for unit in range(3))


def test_renaming_files_chunks_kinds_or_a_hub_loses_nothing(project):
    changed = nx.relabel_nodes(GRAPH, {HUB: f"The {HUB}"})
    for _, values in changed.nodes(data=True):
        values["kind"] += "s"
        values["units"] = {f"new-{unit}": f"new/{name}" for unit, name in values["units"].items()}
    assert not losses(project, GRAPH, changed)
    assert not losses(project, GRAPH, changed, write=old_lightrag)


def test_an_edited_passage_loses_nothing_but_one_that_gives_nothing_does(project):
    edited = without_source(GRAPH, "chunk-2-1")
    for _, values in edited.nodes(data=True):
        units = values["units"].items()
        values["units"] = {unit.replace("chunk-2-1", "edited"): name for unit, name in units}
    assert not losses(project, GRAPH, edited)
    assert "text unit 'chunk-2-1' lost" in losses(
        project, GRAPH, without_source(GRAPH, "chunk-2-1")
    )


def test_a_lost_type_of_relation_counts_though_its_pairs_stay_related(project):
    def write(types, folder):
        nodes = project.write("n.jsonl", [{"name": name} for name in GRAPH])
        pairs = [{"source": start, "target": end} for start, end in GRAPH.edges]
        edges = project.write(
            "e.jsonl", [pair | {"type": name} for pair in pairs for name in types]
        )
        return {"nodes": nodes, "edges": edges}

    said = losses(project, ["KNOWS", "CITES", "LIKES"], ["KNOWS", "CITES"], write=write)
    assert "lost 33% of its distinct relations" in said


def without_nodes(names):
    return nx.restricted_view(GRAPH, list(names), []).copy()


def with_variants():
    graph = GRAPH.copy()
    for name in list(GRAPH)[::3]:
        graph.add_node(name.upper(), **GRAPH.nodes[name])
        graph.add_edge(name.upper(), HUB)
    return graph


def grown_but_thinner():
    added = nx.relabel_nodes(extraction(1), lambda name: f"New {name}")
    return nx.compose(without_edges(GRAPH, 1 / 3, random.Random(0)), added)


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        (lambda: without_nodes([HUB]), f"'{HUB}' lost 100% of its relations"),
        (lambda: without_nodes(list(GRAPH)[::4]), "The graph lost 25% of its entities"),
        (
            lambda: without_nodes(name for name, kind in GRAPH.nodes(data="kind") if kind == "geo"),
            "The kind 'geo' lost its entities",
        ),
        (lambda: of_one_kind(GRAPH, "thing"), "Entities lost their kinds: 100% are now 'thing'"),
        (lambda: redrawn(GRAPH, 1, random.Random(0)), "replaced by others"),
        (lambda: nx.relabel_nodes(GRAPH, lambda name: f"{name}!"), "100% were replaced"),
        (with_variants, "another case or quoting went from 0% to 25%"),
        (grown_but_thinner, "lost 33% of its relations between entities that both graphs have"),
    ],
)
def test_other_losses_are_named(project, change, phrase):
    assert phrase in losses(project, GRAPH, change())


def test_the_best_connected_entities_are_held_though_the_whole_barely_moves(project):
    graph = nx.relabel_nodes(nx.gnm_random_graph(400, 1200, 0), "n{:03}".format)
    nx.set_node_attributes(graph, {name: {"kind": "geo", "units": {}} for name in graph})
    theirs = list(graph.edges(sorted(graph, key=lambda name: (-graph.degree[name], name))[:10]))
    lost = random.Random(0).sample(theirs, round(0.6 * len(theirs)))
    said = losses(project, graph, nx.restricted_view(graph, [], lost).copy())
    assert said.startswith("The ten best-connected entities lost 60% of their relations")


def test_growth_passes(project):
    assert not losses(project, GRAPH, nx.compose(extraction(0, 24), GRAPH))


def test_a_graph_that_falls_apart(project):
    whole = nx.connected_caveman_graph(6, 8)
    whole = nx.relabel_nodes(whole, str)
    nx.set_node_attributes(whole, {name: {"kind": "geo", "units": {}} for name in whole})
    apart = whole.copy()
    apart.remove_edges_from([(a, b) for a, b in whole.edges if int(a) // 8 != int(b) // 8])
    assert losses(project, whole, apart).startswith("The largest component went from 100% to 17%")


def test_direction_counts_where_the_graph_has_it(project):
    directed = nx.DiGraph()
    directed.add_nodes_from(GRAPH.nodes(data=True))
    directed.add_edges_from(GRAPH.edges)
    assert "replaced by others" in losses(project, directed, directed.reverse())


def test_the_bounds_can_be_set(project):
    thinner = without_edges(GRAPH, 0.2, random.Random(0))
    assert losses(project, GRAPH, thinner) and not losses(project, GRAPH, thinner, "--max-loss=0.3")
    varied = redrawn(GRAPH, 0.05, random.Random(0))
    assert "relation Jaccard" in losses(project, GRAPH, varied, "--min-relation-jaccard=1")


def test_a_report_without_identities_does_not_pass(project):
    path = write_lightrag(GRAPH, project.root)["graphml"]
    project.rag_eval("graph", "health", "--graphml", path, "--output=report.json")
    done = project.rag_eval("graph", "diff", "report.json", "report.json")
    assert done.code == 1 and "--identities" in done.stderr


def commit_graph(project, repository, graph, **section):
    write_lightrag(graph, project.root / "rag")
    source = {"graphml": "rag/graph_chunk_entity_relation.graphml"}
    suites = {"kg": {"graph": {"source": source, **section}}}
    project.write("rag-eval.yaml", json.dumps({"suites": suites}))
    repository.git("add", "-A")
    return repository.commit()


def diff_gate(finished):
    return next(gate for gate in finished.suite["gates"] if gate["name"] == "graph diff")


def test_small_losses_add_up_against_the_anchor_until_they_are_accepted(project, repository):
    rng = random.Random(0)
    anchor = commit_graph(project, repository, GRAPH)
    assert project.run().code == 0
    commit_graph(project, repository, thinner := without_edges(GRAPH, 0.07, rng))
    assert project.run().json["verdict"] == "pass"
    commit_graph(project, repository, thinner := without_edges(thinner, 0.07, rng))
    finished = project.run()
    gate = diff_gate(finished)
    assert (finished.code, gate["against"]) == (1, anchor)
    assert "anchor: The graph lost 1" in gate["message"]
    assert project.rag_eval("baseline", "accept", "HEAD", "--reason", "A smaller model").code == 0
    commit_graph(project, repository, redrawn(thinner, 0.05, rng))
    assert project.run().json["verdict"] == "pass"
    dashboard = (project.store / "index.html").read_text()
    assert f'"graph_relations":{{"mean":{len(thinner.edges)}' in dashboard


def test_golden_cases_name_entities_in_any_case_and_hold_their_relations(project, repository):
    name = next(name for name, degree in GRAPH.degree if degree == 5)
    friend, *others = GRAPH[name]
    case = {"type": "path", "name": "friends", "direction": "out", "max_depth": 1}
    cases = [
        case | {"start_doc": name.upper(), "end_doc": friend},
        case | {"name": "and back", "start_doc": friend, "end_doc": f'"{name}"'},
    ]
    project.write("cases.jsonl", cases)
    commit_graph(project, repository, GRAPH, cases="cases.jsonl")
    project.run()
    lonely = nx.restricted_view(GRAPH, [], [(name, other) for other in others]).copy()
    commit_graph(project, repository, lonely, cases="cases.jsonl")
    finished = project.run()
    assert [gate["verdict"] for gate in finished.suite["gates"]] == ["pass", "fail", "pass"]
    assert diff_gate(finished)["message"].endswith(f"'{name}' lost 80% of its relations (5 to 1).")
    assert "lost 80% of its relations" in finished.report("report.html")
