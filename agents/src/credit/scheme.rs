//! Who is tested against whom, and when. It is fixed for a run, and every ledger has the same.

use std::{
    ops::{Deref, Range},
    sync::Arc,
};

use macm_envs::Spec;

use super::{CAUSES_PER_TILE, Config, Influence, Probing, Rule};
use crate::{
    Shape,
    kernels::{Lane, WIDTH, lanes},
};

/// So many rollouts are always examined. Later, large teams examine one in several.
const FIRST_LOOKS: usize = 32;
/// Later rollouts are thinned until about this many targets per cause and rollout are tested.
const TARGETS_PER_ROLLOUT: usize = 64;

/// How a team's credit is worked out.
pub struct Scheme {
    pub(super) config: Config,
    pub(super) rules: Vec<Rule>,
    /// Whom the world says each agent with `oracle` credit affects.
    pub(super) declared: Vec<Vec<Influence>>,
    /// Each agent's number of probes, which is zero unless its credit is causal.
    pub(super) probes: Vec<usize>,
    /// For each agent with probes, the first such agent of its shape.
    pub(super) pools: Vec<Option<usize>>,
    /// Each tile's panels, in ascending order. Panel p is the agents from 16·p.
    pub(super) panels: Vec<Arc<[usize]>>,
    pub(super) hypotheses: usize,
}

/// The panels within two links of `causes`, unless some have no links.
fn near_panels(spec: &Spec, causes: Range<usize>) -> Option<Arc<[usize]>> {
    let links = |agent: usize| spec.agents[agent].links.iter().copied();
    if causes.clone().any(|cause| links(cause).len() == 0) {
        return None;
    }
    let near = causes.clone().flat_map(links).flat_map(|next| links(next).chain([next]));
    Some(distinct(near.chain(causes).map(|agent| agent / WIDTH)).into())
}

fn distinct(numbers: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut numbers: Vec<usize> = numbers.collect();
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

impl Scheme {
    /// The scheme for agents with these `rules`. `oracle` is asked only about agents with that rule.
    pub fn new(
        config: Config,
        spec: &Spec,
        shapes: &[&Shape],
        rules: Vec<Rule>,
        oracle: impl Fn(usize) -> Vec<usize>,
    ) -> Self {
        let agents = rules.len();
        let declared = |agent: usize| {
            let targets = if rules[agent] == Rule::Oracle { oracle(agent) } else { Vec::new() };
            targets.into_iter().map(|target| Influence { target, size: None }).collect()
        };
        let probes = |agent: usize| match rules[agent] {
            Rule::Causal => Probing::new(shapes[agent], config.context).count(),
            _ => 0,
        };
        let probes: Vec<usize> = (0..agents).map(probes).collect();
        let mut firsts = Vec::new();
        let mut pool = |agent: usize| {
            let known = firsts.iter().copied().find(|&first| shapes[first] == shapes[agent]);
            firsts.extend(known.is_none().then_some(agent));
            known.unwrap_or(agent)
        };
        let pools = (0..agents).map(|agent| (probes[agent] > 0).then(|| pool(agent))).collect();

        let all: Arc<[usize]> = (0..lanes(agents)).collect();
        let (mut panels, mut hypotheses) = (Vec::new(), 0);
        for (first, probes) in (0..).step_by(CAUSES_PER_TILE).zip(probes.chunks(CAUSES_PER_TILE)) {
            let tested = probes.iter().filter(|&&count| count > 0).count();
            let own = match tested {
                0 => Arc::default(),
                _ if agents <= config.all_pairs_up_to => all.clone(),
                _ => near_panels(spec, first..first + probes.len()).unwrap_or_else(|| all.clone()),
            };
            let targets = own
                .last()
                .map_or(0, |last| (own.len() - 1) * WIDTH + WIDTH.min(agents - last * WIDTH) - 1);
            hypotheses += targets * tested;
            panels.push(own);
        }
        let declared = (0..agents).map(declared).collect();
        Self { config, rules, declared, probes, pools, panels, hypotheses }
    }

    /// Whether the graph is revised in this `iteration`, counted from the start or from the latest change
    /// of the world. Thinning keeps the cost per agent level as teams grow.
    pub fn looks_at(&self, iteration: usize) -> bool {
        let period = (self.hypotheses / self.rules.len()).div_ceil(TARGETS_PER_ROLLOUT);
        self.rules.contains(&Rule::Causal)
            && (iteration < FIRST_LOOKS || iteration.is_multiple_of(period.clamp(1, iteration / 8)))
    }

    /// About how many bytes the evidence of all ledgers takes.
    pub fn memory(&self) -> f64 {
        let tiles = self.panels.iter().zip(self.probes.chunks(CAUSES_PER_TILE));
        let lanes = tiles.map(|(panels, probes)| panels.len() * probes.iter().sum::<usize>());
        3.0 * size_of::<Lane>() as f64 * lanes.map(|lanes| lanes as f64).sum::<f64>()
    }

    /// The panels against which any of `causes` is tested.
    pub(super) fn panels_of(&self, causes: &Range<usize>) -> Vec<usize> {
        let tiles =
            &self.panels[causes.start / CAUSES_PER_TILE..causes.end.div_ceil(CAUSES_PER_TILE)];
        let distinct_tiles = tiles.chunk_by(Arc::ptr_eq).map(|alike| alike[0].deref());
        distinct(distinct_tiles.flatten().copied())
    }

    /// The agents whose advantages the ledger of `causes` needs, in ascending order.
    pub fn targets(&self, causes: &Range<usize>) -> Vec<usize> {
        let members = |panel: usize| panel * WIDTH..self.rules.len().min((panel + 1) * WIDTH);
        let declared = self.declared[causes.clone()].iter().flatten().map(|edge| edge.target);
        distinct(self.panels_of(causes).into_iter().flat_map(members).chain(declared))
    }
}
