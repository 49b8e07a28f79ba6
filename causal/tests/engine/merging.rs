use itertools::Itertools;
use macm_causal::{
    Diagram, EdgeKind, Graph, Pattern,
    discovery::{Local, Options, Testing},
    identification::{Question, identify},
    merging::{Merged, Request, Site, View, join, merge},
    model::{Model, Simulation},
    statistics::Independence,
};
use rand::{RngExt, seq::SliceRandom};
use rayon::prelude::*;

use crate::support::*;

/// Perfect tests among some variables of a DAG.
struct Window<'a>(&'a Diagram, &'a [usize]);

impl Independence for Window<'_> {
    fn variables(&self) -> usize {
        self.1.len()
    }

    fn p_value(&self, one: usize, other: usize, given: &[usize]) -> f64 {
        self.0.p_value(
            self.1[one],
            self.1[other],
            &given.iter().map(|&own| self.1[own]).collect_vec(),
        )
    }

    fn budget(&self) -> f64 {
        f64::INFINITY
    }
}

pub fn joined(dag: &Diagram, sites: &[Vec<usize>]) -> (Pattern, Vec<Request>) {
    let view = |site: &Vec<usize>| View {
        variables: site.clone(),
        local: Local::new(&Window(dag, site), Testing { alpha: 0.5, depth: None }, None),
    };
    join(dag.nodes(), &sites.iter().map(view).collect_vec())
}

/// Four sites, of which some one sees each variable, and each edge.
fn sites(random: &mut Random, dag: &Diagram, share: f64) -> Vec<Vec<usize>> {
    let mut sites = (0..4)
        .map(|_| (0..dag.nodes()).filter(|_| random.random_bool(share)).collect_vec())
        .collect_vec();
    for [from, to] in
        dag.edges().map(|edge| [edge.0, edge.1]).chain((0..dag.nodes()).map(|node| [node; 2]))
    {
        if !sites.iter().any(|site| site.contains(&from) && site.contains(&to)) {
            sites[random.random_range(0..4)].extend([from, to]);
        }
    }
    let shuffled = |site: Vec<usize>| {
        let mut site = site.into_iter().unique().collect_vec();
        site.shuffle(random);
        site
    };
    sites.into_iter().map(shuffled).collect()
}

#[test]
fn with_an_oracle_the_rule_is_followed_and_all_that_is_settled_is_true() {
    let mut kinds = Vec::new();
    for (mut random, share) in seeded(600).zip([0.3, 0.5, 0.7].into_iter().cycle()) {
        let dag = diagram(&mut random, 8, 0.28, 0.0);
        let sites = sites(&mut random, &dag, share);
        let separates = |site: &Vec<usize>, one: usize, other: usize| {
            site.iter()
                .copied()
                .filter(|own| ![one, other].contains(own))
                .powerset()
                .any(|given| dag.p_value(one, other, &given) == 1.0)
        };
        let is_kept = |one: usize, other: usize| {
            let seeing = sites
                .iter()
                .filter(|site| site.contains(&one) && site.contains(&other))
                .collect_vec();
            one != other
                && !seeing.is_empty()
                && !seeing.iter().any(|site| separates(site, one, other))
        };
        let near = (0..8)
            .map(|node| (0..8).filter(|&other| is_kept(node, other)).collect_vec())
            .collect_vec();
        let is_covered = |node: usize| {
            sites
                .iter()
                .any(|site| site.contains(&node) && near[node].iter().all(|own| site.contains(own)))
        };
        let pattern = joined(&dag, &sites).0;
        assert!(
            (0..8)
                .cartesian_product(0..8)
                .all(|(one, other)| pattern.is_adjacent(one, other) == near[one].contains(&other))
        );
        for (from, to, kind) in pattern.edges() {
            assert_eq!(kind != EdgeKind::Unknown, is_covered(from) && is_covered(to));
            let [forward, back] =
                [dag.parents(to).contains(&from), dag.parents(from).contains(&to)];
            assert!(
                kind == EdgeKind::Unknown || forward || (back && kind == EdgeKind::Undirected),
                "{dag:?} {sites:?}"
            );
            kinds.push(kind);
        }
    }
    assert!(
        kinds.iter().counts().values().filter(|&&count| count > 500).count() == 3,
        "{:?}",
        kinds.iter().counts()
    );
}

#[test]
fn granting_the_requests_settles_every_edge_and_gives_the_true_class() {
    for mut random in seeded(200) {
        let dag = diagram(&mut random, 9, 0.25, 0.0);
        let mut sites = sites(&mut random, &dag, 0.2);
        while let Some(Request { site, variables, .. }) = joined(&dag, &sites).1.pop() {
            sites[site].extend(variables);
        }
        let (pattern, class) = (joined(&dag, &sites).0, dag.class());
        assert_eq!(pattern.edges().count(), dag.edges().count());
        assert!(pattern.edges().all(|(from, to, kind)| kind == EdgeKind::Undirected
            || class.marks(from, to) == Some(kind.marks())));
    }
}

/// The sites each lack the variables in one of the `hidden` texts.
fn merged(model: &Model, hidden: &[&str], rows: usize, seed: u64) -> Merged {
    let site = |(place, hidden): (usize, &&str)| {
        let own = model.clone().hiding(&hidden.split(' ').map(String::from).collect_vec()).unwrap();
        Site::new(
            format!("site {place}"),
            sheet(&sampled(&own, rows, 10 * seed + place as u64)),
            &Options::default(),
        )
        .unwrap()
    };
    merge(hidden.iter().enumerate().map(site).collect()).unwrap()
}

#[test]
fn a_private_cause_makes_no_edge_at_another_site() {
    let model = model("H = normal(); X = H + normal(); Y = H + normal(); Z = Y + normal()");
    let own = merged(&model, &["Z", "H"], 2000, 0);
    assert_edges(&own.graph, &["H --- X", "H o-o Y", "Y o-o Z"]);
    assert_eq!(
        own.requests
            .iter()
            .map(|wish| (&*wish.about, &*wish.site, wish.variables.join(" ")))
            .collect_vec(),
        [("Y", "site 0", "Z".into())]
    );
    let effect = own.effect(&query("Z", "Y=1", "", "")).unwrap();
    assert_eq!(
        (effect.estimate, effect.reason.as_deref()),
        (None, Some("the edge between Z and Y is undetermined"))
    );
    for format in ["json", "dot", "dagitty", "txt"] {
        let read = Graph::parse(&own.graph.write(format.parse().unwrap()).unwrap()).unwrap();
        assert_refused(
            identify(&read, &Question::new(&read.nodes, &["Y"], &["Z"], &[]).unwrap()),
            "merged graph",
        );
    }
}

#[test]
fn an_effect_across_sites_has_an_interval_that_holds_the_truth() {
    for equations in [
        "A = normal(5, 1); X = normal(); M = A + X + normal(); B = normal(-2, 1); N = M + B + normal(); Y = 3 + N + 0.7 * B + normal()",
        "A = bernoulli(0.4); X = bernoulli(0.5); M = bernoulli(0.1 + 0.3 * A + 0.5 * X); B = categorical(1, 1, 1); N = bernoulli(0.1 + 0.5 * M + 0.15 * B); Y = bernoulli(0.2 + 0.2 * N * (1 + B))",
    ] {
        let (model, query) = (model(equations), query("Y", "X=1", "", ""));
        let truth = model
            .effect(&query, &Simulation { samples: 2_000_000, ..Simulation::default() })
            .unwrap()
            .estimate
            .unwrap();
        let interval =
            |seed: u64| merged(&model, &["Y", "A X"], 3000, seed).effect(&query).unwrap().interval;
        let intervals: Vec<[f64; 2]> = (0..300).into_par_iter().filter_map(interval).collect();
        let share = intervals.iter().filter(|[low, high]| (low..=high).contains(&&truth)).count()
            as f64
            / intervals.len() as f64;
        assert!(
            intervals.len() > 280 && (0.91..=0.99).contains(&share),
            "{share} of {}",
            intervals.len()
        );
    }
}

#[test]
fn sites_may_spell_names_and_labels_in_their_own_ways() {
    let model = model(
        "A = bernoulli(0.5); X = bernoulli(0.5); M = bernoulli(0.1 + 0.4 * A + 0.4 * X); Y = bernoulli(0.2 + 0.6 * M)",
    );
    let site = |hidden: &str, seed: u64, header: &str, [no, yes]: [&str; 2]| {
        let text = sampled(&model.clone().hiding(&[hidden.into()]).unwrap(), 3000, seed)
            .lines()
            .skip(1)
            .join("\n");
        Site::new(
            hidden.into(),
            sheet(&format!("{header}\n{}", text.replace('0', no).replace('1', yes))),
            &Options::default(),
        )
        .unwrap()
    };
    let whole = model.clone();
    let third = Site::new(
        "all".into(),
        sheet(&sampled(&whole, 500, 3).replace('0', "no").replace('1', "yes")),
        &Options::default(),
    )
    .unwrap();
    let own = merge(vec![
        site("Y", 1, "a,x,m", ["no", "yes"]),
        site("X", 2, "A,M,Y", ["NO", "YES"]),
        third,
    ])
    .unwrap();
    assert_edges(&own.graph, &["A --> M", "M --> Y", "X --> M"]);
    assert_near(
        own.effect(&query("y", "x=yes", "x=no", "")).unwrap().estimate.unwrap(),
        0.24,
        0.03,
    );
}
