//! What a policy needs to hear, by the merged model.
//!
//! A variable that only adds to a reward changes no decision. One that modifies a link on the way from an
//! action to a reward does, if it is read in the same step or lasts until it is.

use std::collections::{BTreeMap, BTreeSet};

use macm_envs::{Heard, Node, Spec};
use serde::{Deserialize, Serialize};

use super::{Access, Atlas, Link, Source};

/// An action is followed for so many links. Further on, nearly everything modifies its faint effect.
const REACH: usize = 3;

/// A variable on which the effect along a link depends.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Modifier {
    pub(super) link: Link,
    pub(super) variable: Source,
}

/// Each agent's needs among what it may subscribe to, the nearest to its action first.
pub(super) fn needs<'a>(
    spec: &Spec,
    atlas: &Atlas,
    links: impl Iterator<Item = &'a Link>,
    modifiers: impl Iterator<Item = &'a Modifier>,
) -> Vec<Vec<Heard>> {
    let mut by_link = BTreeMap::<_, Vec<Source>>::new();
    modifiers.for_each(|own| by_link.entry(own.link.key()).or_default().push(own.variable));
    if by_link.is_empty() {
        return Vec::new();
    }
    let mut leaving = BTreeMap::<Node, Vec<&Link>>::new();
    links.for_each(|link| leaving.entry(link.from).or_default().push(link));
    let leaving = |node: Node| leaving.get(&node).into_iter().flatten().copied();
    let lasts = |node: Node| leaving(node).any(|link| link.to == node);

    let of_agent = |agent: usize| {
        // A path's end, the steps that it has taken, and its modifiers with their places on it.
        let (mut paths, mut found) = (vec![(Node::Action(agent), 0, Vec::new())], BTreeSet::new());
        for place in 0..REACH {
            for (end, steps, modifiers) in std::mem::take(&mut paths) {
                for link in leaving(end).filter(|link| link.to != end) {
                    let (steps, mut modifiers) = (steps + link.lag, modifiers.clone());
                    let own = by_link.get(&link.key()).into_iter().flatten();
                    let known = own.filter(|own| (steps == 1 && !own.is_new) || lasts(own.node));
                    modifiers.extend(known.map(|own| (place, own.node, own.column)));
                    match link.to {
                        Node::Reward(_) | Node::TeamReward => found.extend(modifiers),
                        _ => paths.push((link.to, steps, modifiers)),
                    }
                }
            }
        }
        let heard = found.into_iter().filter_map(|(_, node, column)| match node {
            Node::Variable(variable)
                if atlas.allows(spec, agent, node, Access::Policies)
                    && !spec.agents[agent].observes.contains(&variable) =>
            {
                Heard::all(spec, variable).nth(column)
            }
            _ => None,
        });
        heard.collect()
    };
    (0..spec.agents.len()).map(of_agent).collect()
}
