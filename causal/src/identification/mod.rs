//! Whether the effect of an intervention follows from the observed distribution, and by what formula.

mod classes;
mod complete;
mod criteria;
mod estimand;

use std::collections::HashSet;

pub(crate) use criteria::instruments;
pub use estimand::{Algebra, Estimand, Factor};
use itertools::Itertools;
use serde::Serialize;

use self::{classes::InPag, complete::Obstacle};
use crate::{
    Class, Diagram, EdgeKind, Graph, Result, Set,
    error::{find, list, refuse},
    graph::set,
};

/// P(outcomes | do(treatments), given), by the numbers of nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    /// What is set.
    pub treatments: Vec<usize>,
    /// What is asked about.
    pub outcomes: Vec<usize>,
    /// What is seen after the intervention.
    pub given: Vec<usize>,
}

struct Sets {
    treatments: Set,
    outcomes: Set,
    given: Set,
}

impl Question {
    /// From names among the `nodes`, none of which may come twice.
    pub fn new(
        nodes: &[String],
        treatments: &[&str],
        outcomes: &[&str],
        given: &[&str],
    ) -> Result<Self> {
        let numbers = |names: &[&str]| {
            names.iter().map(|name| find("variable", name, nodes)).collect::<Result<Vec<_>>>()
        };
        let question = Self {
            treatments: numbers(treatments)?,
            outcomes: numbers(outcomes)?,
            given: numbers(given)?,
        };
        match question.all().duplicates().next() {
            Some(twice) => refuse(format!("{} comes twice in the question", nodes[twice])),
            None if treatments.is_empty() || outcomes.is_empty() => {
                refuse("a question needs a treatment and an outcome")
            }
            None => Ok(question.clone()),
        }
    }

    /// In symbols.
    pub fn describe(&self, names: &[String]) -> String {
        let [treatments, outcomes] =
            [&self.treatments, &self.outcomes].map(|own| list(names, own.iter().copied()));
        let given: String = self.given.iter().map(|&node| format!(", {}", names[node])).collect();
        format!("P({outcomes} | do({treatments}){given})")
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = usize> {
        self.treatments.iter().chain(&self.outcomes).chain(&self.given).copied()
    }
}

/// How an estimand was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Criterion {
    /// The treatments do not cause the outcomes.
    NoEffect,
    /// Adjustment for other variables, or for none.
    BackDoor,
    /// By way of mediators.
    FrontDoor,
    /// The ID or IDC algorithm.
    Id,
}

/// The answer for one structure, or for several that agree.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Answer {
    /// It is not known if no criterion for a partial ancestral graph settles it.
    pub identifiable: Option<bool>,
    /// The formula, as people write it.
    pub estimand: Option<String>,
    /// How that was found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub criterion: Option<Criterion>,
    /// What to adjust for, or the mediators.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set: Option<Vec<String>>,
    /// Why there is no estimand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The different answers within a class.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cases: Vec<Answer>,
    /// In such a case, the edges at the treatments that the class leaves open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assuming: Option<String>,
    /// The formula, to compute with.
    #[serde(skip)]
    pub formula: Option<Estimand>,
}

struct Inquiry<'a> {
    names: &'a [String],
    sets: Sets,
}

impl Inquiry<'_> {
    fn found(&self, formula: Estimand, criterion: Criterion, set: Option<&Set>) -> Answer {
        let Sets { treatments, outcomes, given } = &self.sets;
        Answer {
            identifiable: Some(true),
            estimand: Some(
                formula.text(self.names, treatments.union(outcomes).chain(given.ones())),
            ),
            criterion: Some(criterion),
            set: set.map(|set| set.ones().map(|node| self.names[node].clone()).collect()),
            formula: Some(formula),
            ..Answer::default()
        }
    }

    fn no_effect(&self) -> Answer {
        self.found(
            Estimand::probability(self.sets.outcomes.ones(), self.sets.given.ones()),
            Criterion::NoEffect,
            None,
        )
    }

    fn adjusted(&self, mut set: Set) -> Answer {
        let Sets { treatments, outcomes, given } = &self.sets;
        let formula = Estimand::probability(outcomes.ones(), treatments.union(&set));
        set.difference_with(given);
        self.found(
            formula.times(Estimand::probability(set.ones(), given.ones())).summed(set.ones()),
            Criterion::BackDoor,
            Some(&set),
        )
    }

    fn in_diagram(&self, diagram: &Diagram) -> Result<Answer> {
        let (sets @ Sets { treatments, outcomes, given }, names) = (&self.sets, self.names);
        if diagram.descendants(treatments).is_disjoint(&(outcomes | given)) {
            return Ok(self.no_effect());
        }
        if let Some(set) = criteria::adjustment(diagram, sets, &diagram.set([])) {
            return Ok(self.adjusted(set));
        }
        if let Some(set) = given.is_clear().then(|| criteria::front_door(diagram, sets)).flatten() {
            let onward = Estimand::probability(outcomes.ones(), treatments.union(&set))
                .times(Estimand::probability(treatments.ones(), []));
            let formula = Estimand::probability(set.ones(), treatments.ones())
                .times(onward.summed(treatments.ones()));
            return Ok(self.found(formula.summed(set.ones()), Criterion::FrontDoor, Some(&set)));
        }
        match complete::identify(diagram, sets) {
            Ok(formula) => Ok(self.found(formula, Criterion::Id, None)),
            Err(Obstacle::TooLong) => {
                refuse(format!("the estimand would have more than {} terms", complete::MAX_TERMS))
            }
            Err(Obstacle::Hedge(inner, outer)) => Ok(refusal(
                Some(false),
                format!(
                    "hidden causes link {} to {}, on the way to the outcome, and nothing observed separates the two (a hedge)",
                    list(names, outer.difference(&inner)),
                    list(names, inner.ones())
                ),
            )),
        }
    }

    fn in_class(&self, graph: &Graph, hidden: &Set) -> Result<Answer> {
        let class = graph.pattern()?;
        let Some(members) = classes::representatives(&class, &self.sets) else {
            return Ok(refusal(
                Some(false),
                format!("the undirected edges leave more than {} cases open", classes::MAX_CASES),
            ));
        };
        let (mut cases, mut seen) = (Vec::new(), HashSet::new());
        for member in &members {
            let (answer, is_treatment) =
                (self.in_diagram(&member.project(hidden))?, &self.sets.treatments);
            let open = member.edges().filter(|&(from, to, _)| {
                (is_treatment[from] || is_treatment[to])
                    && class.marks(from, to) == Some(EdgeKind::Undirected.marks())
            });
            let assuming = open
                .map(|(from, to, _)| format!("{} -> {}", self.names[from], self.names[to]))
                .join(", ");
            cases.extend(
                seen.insert(answer.estimand.clone())
                    .then_some(Answer { assuming: Some(assuming), ..answer }),
            );
        }
        match cases.len() {
            0 => refuse("the undirected edges cannot be directed without a cycle"),
            1 => Ok(Answer { assuming: None, ..cases.remove(0) }),
            count => Ok(Answer {
                cases,
                ..refusal(
                    Some(false),
                    format!(
                        "the undirected edges leave {count} cases open, with different answers"
                    ),
                )
            }),
        }
    }

    fn in_pag(&self, graph: &Graph, hidden: &Set) -> Result<Answer> {
        Ok(match classes::in_pag(&graph.pattern()?, &self.sets) {
            InPag::NoEffect => self.no_effect(),
            InPag::Adjustment(set) if set.is_disjoint(hidden) => self.adjusted(set),
            InPag::Invisible(from, to) => {
                let verdict = self.sets.given.is_clear().then_some(false);
                refusal(verdict, format!("the edge between {} and {} may be causal, or due to a hidden cause", self.names[from], self.names[to]))
            }
            _ => refusal(None, "no set to adjust for holds throughout the class, and macm has no other criterion for such a graph".into()),
        })
    }
}

fn refusal(identifiable: Option<bool>, reason: String) -> Answer {
    Answer { identifiable, reason: Some(reason), ..Answer::default() }
}

/// Answers `question` for a graph, or for all in the class that it stands for.
pub fn identify(graph: &Graph, question: &Question) -> Result<Answer> {
    let (of, hidden) =
        (|members: &[usize]| set(graph.nodes.len(), members.iter().copied()), graph.hidden_set());
    if let Some(node) = question.all().find(|&node| hidden[node]) {
        return refuse(format!("{} is hidden, so a question cannot name it", graph.nodes[node]));
    }
    if graph.edges.iter().any(|edge| edge.lag.is_some_and(|lag| lag > 0)) {
        return refuse("the graph has lags; give one with a node for each variable at each time");
    }
    if graph.class == Some(Class::Merged) && !graph.is_diagram() {
        return refuse(
            "a merged graph with open edges is no class to identify in; ask `macm merge` for the effect",
        );
    }
    let sets = Sets {
        treatments: of(&question.treatments),
        outcomes: of(&question.outcomes),
        given: of(&question.given),
    };
    let (inquiry, diagram) = (Inquiry { names: &graph.nodes, sets }, graph.diagram()?);
    if graph.is_pag() {
        inquiry.in_pag(graph, &hidden)
    } else if graph.edges.iter().any(|edge| edge.kind == EdgeKind::Undirected) {
        inquiry.in_class(graph, &hidden)
    } else {
        inquiry.in_diagram(&diagram.project(&hidden))
    }
}
