//! Against peers' results and public data, which lie outside the project.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{Write, read_to_string},
    path::{Path, PathBuf},
};

use flate2::read::GzDecoder;
use itertools::Itertools;
use macm_causal::{
    Diagram, Edge, EdgeKind, Graph, compare,
    discovery::{Algorithm, Knowledge, Options, Statistic},
    identification::{Question, identify},
    model::Model,
    table::Selection,
};
use serde_json::Value;

use crate::{identification::is_right, merging::joined, support::*};

fn data() -> Option<PathBuf> {
    let folder = std::env::var_os("MACM_DATA").map(|own| Path::new(&own).join("causal"));
    if folder.is_none() {
        // The test runner would swallow `eprintln!`.
        std::io::stderr()
            .write_all(b"skipped: this test needs outside data; set MACM_DATA\n")
            .unwrap();
    }
    folder
}

fn read(path: PathBuf) -> String {
    match path.extension().unwrap() == "gz" {
        true => read_to_string(GzDecoder::new(File::open(path).unwrap())).unwrap(),
        false => fs::read_to_string(path).unwrap(),
    }
}

fn field<T: serde::de::DeserializeOwned>(case: &Value, name: &str) -> T {
    serde_json::from_value(case[name].clone()).unwrap()
}

#[test]
fn all_verdicts_of_y0_agree_and_each_estimand_is_right() {
    let Some(data) = data() else { return };
    let file: Value = serde_json::from_str(&read(data.join("identification.json"))).unwrap();
    let cases = ["queries", "peer_crashed"].map(|name| field::<Vec<Value>>(&file, name)).concat();
    assert_eq!(cases.len(), 68);
    for (case, mut random) in cases.iter().zip(seeded(68)) {
        let nodes: Vec<String> = field(case, "nodes");
        let (number, mut diagram) = (
            |name: &String| nodes.iter().position(|own| own == name).unwrap(),
            Diagram::new(nodes.len()),
        );
        field::<Vec<[String; 2]>>(case, "directed")
            .iter()
            .for_each(|[from, to]| diagram.add_edge(number(from), number(to)));
        field::<Vec<[String; 2]>>(case, "bidirected")
            .iter()
            .for_each(|[one, other]| diagram.add_confounder(number(one), number(other)));
        let [treatments, outcomes] = ["treatments", "outcomes"]
            .map(|name| field::<Vec<String>>(case, name).iter().map(number).collect());
        let question = Question { treatments, outcomes, given: Vec::new() };
        let answer = identify(&diagram.named(&nodes), &question).unwrap();
        assert_eq!(answer.identifiable, case["identifiable"].as_bool(), "{case}");
        assert!(
            answer.formula.is_none() || is_right(&mut random, &diagram, &question, &answer),
            "{case}"
        );
    }
}

#[test]
fn all_distances_of_gadjid_agree() {
    let Some(data) = data() else { return };
    let cases: Vec<Value> =
        field(&serde_json::from_str(&read(data.join("graph-distances.json"))).unwrap(), "pairs");
    assert_eq!(cases.len(), 22);
    for case in &cases {
        let [truth, guess] = ["truth", "guess"].map(|name| {
            let mut dag = Diagram::new(field(case, "n"));
            field::<Vec<[usize; 2]>>(case, name)
                .into_iter()
                .for_each(|[from, to]| dag.add_edge(from, to));
            dag.named(&names(dag.nodes()))
        });
        let (own, swapped) =
            (compare(&truth, &guess, false).unwrap(), compare(&guess, &truth, false).unwrap());
        assert_eq!(
            [own.shd, own.sid.unwrap(), swapped.sid.unwrap()],
            ["shd", "sid", "sid_swapped"].map(|name| field::<usize>(case, name)),
            "{case}"
        );
    }
}

#[test]
fn the_skeletons_are_those_of_causal_learn_but_for_one_true_edge() {
    let Some(data) = data() else { return };
    let (folder, mut differing) = (data.join("causal-learn"), Vec::new());
    let files = fs::read_dir(folder.join("expected"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .sorted()
        .collect_vec();
    assert_eq!(files.len(), 28);
    for file in files {
        let searches =
            [("_pc_", Algorithm::Pc), ("_fci_", Algorithm::Fci), ("_ges_", Algorithm::Ges)];
        let ((name, rest), algorithm) = searches
            .into_iter()
            .find_map(|(word, algorithm)| Some((file.split_once(word)?, algorithm)))
            .unwrap();
        let text = read(folder.join(format!(
            "data/{}{name}.txt.gz",
            if name.ends_with("_10") { "data_" } else { "" }
        )));
        let options = Options {
            algorithm: Some(algorithm),
            statistic: rest.starts_with("gsq").then_some(Statistic::GTest),
            penalty: rest.contains("BIC").then_some(1.0),
            selection: Selection {
                categorical: if name == "linear_10" {
                    Vec::new()
                } else {
                    sheet(&text).names().to_vec()
                },
                ..Selection::default()
            },
            ..Options::default()
        };
        let number = |name: &String| name[1..].parse::<usize>().unwrap() - 1;
        let graph = discover(&text, &options).unwrap().graph;
        let found: BTreeSet<(usize, usize)> = graph
            .edges
            .iter()
            .flat_map(|edge| {
                [(number(&edge.from), number(&edge.to)), (number(&edge.to), number(&edge.from))]
            })
            .collect();
        let matrix = read(folder.join("expected").join(&file));
        let marks = matrix.lines().enumerate().flat_map(|(row, line)| {
            line.split_whitespace().enumerate().map(move |(column, mark)| (row, column, mark))
        });
        let expected: BTreeSet<_> =
            marks.filter(|own| own.2.parse() != Ok(0.0)).map(|own| (own.0, own.1)).collect();
        differing.extend((found != expected).then(|| {
            format!("{file}: extra {:?}, missing {:?}", &found - &expected, &expected - &found)
        }));
    }
    // With a large set, causal-learn's FCI drops X18 -> X54, which is an edge of the true network.
    assert_eq!(differing, ["hepar2_fci_chisq_0.05.txt: extra {(17, 53), (53, 17)}, missing {}"]);
    assert!(
        edges(&Graph::parse(&read(folder.join("truth/hepar2.graph.txt"))).unwrap())
            .contains("X18 --> X54")
    );
}

#[test]
fn no_edge_of_the_merge_examples_is_settled_wrongly() {
    let Some(data) = data() else { return };
    let cases: Vec<Value> = serde_json::from_str(&read(data.join("merge-examples.json"))).unwrap();
    let mut settled = 0;
    for case in &cases {
        let sites: Vec<Vec<String>> = field(case, "agents");
        let nodes = sites.concat().into_iter().sorted().dedup().collect_vec();
        let (number, mut dag) =
            (|name: &String| nodes.binary_search(name).unwrap(), Diagram::new(nodes.len()));
        field::<Vec<[String; 2]>>(case, "true_edges")
            .iter()
            .for_each(|[from, to]| dag.add_edge(number(from), number(to)));
        let graph =
            joined(&dag, &sites.iter().map(|site| site.iter().map(number).collect()).collect_vec())
                .0
                .named(&nodes);
        let pair = |edge: &Edge| {
            [edge.from.clone().min(edge.to.clone()), edge.from.clone().max(edge.to.clone())]
        };
        assert_eq!(
            graph.edges.iter().map(pair).sorted().collect_vec(),
            field::<Vec<[String; 2]>>(case, "veto_skeleton")
        );
        for edge in graph.edges.iter().filter(|edge| edge.kind != EdgeKind::Unknown) {
            assert!(
                field::<Vec<[String; 2]>>(case, "adjacent_in_all").contains(&pair(edge)),
                "{case}"
            );
            settled += 1;
        }
    }
    assert_eq!((cases.len(), settled), (6, 1));
}

#[test]
fn the_published_networks_are_read_and_sampled() {
    let Some(data) = data() else { return };
    for (name, nodes, edges) in [
        ("asia", 8, 8),
        ("child", 20, 25),
        ("hepar2", 70, 123),
        ("andes", 223, 338),
        ("pigs", 441, 592),
        ("munin", 1041, 1397),
    ] {
        let model = Model::parse(&read(data.join(format!("networks/{name}.bif.gz")))).unwrap();
        assert_eq!(
            (model.sample(0..100, 0).unwrap().names.len(), model.graph().edges.len()),
            (nodes, edges)
        );
    }
}

#[test]
fn lucas_is_learned_from_its_published_rows() {
    let Some(data) = data() else { return };
    let found = discover(&read(data.join("lucas/lucas0.csv")), &Options::default()).unwrap();
    let truth = Graph::parse(&read(data.join("lucas/edges.csv"))).unwrap();
    assert_eq!(
        edges(&Model::parse(&read(data.join("lucas/lucas0.bif"))).unwrap().graph()),
        edges(&truth)
    );
    assert!(compare(&truth, &found.graph, false).unwrap().shd <= 1);
}

#[test]
fn the_adult_table_works_as_it_is() {
    let Some(data) = data() else { return };
    let knowledge = Knowledge::parse(&read(data.join("adult/knowledge.txt"))).unwrap();
    let first = knowledge.tiers[0].clone();
    let found =
        discover(&read(data.join("adult/adult.tsv")), &Options { knowledge, ..Options::default() })
            .unwrap();
    assert_eq!(
        (found.account.rows, found.account.rows_used, found.statistic),
        (32_561, 32_561 - 2399, Statistic::Mixed)
    );
    assert_eq!(
        found.account.left_out.iter().map(|own| [&own.column, &own.reason]).collect_vec(),
        [["educ-num", "it is collinear with educ"]]
    );
    assert!(
        found.graph.diagram().is_ok()
            && found
                .graph
                .edges
                .iter()
                .all(|edge| first.contains(&edge.from) || !first.contains(&edge.to))
    );
    assert!(found.graph.edges.iter().any(|edge| {
        [&edge.from, &edge.to].iter().all(|end| ["educ", "occup"].contains(&end.as_str()))
    }));
}
