//! All local models side by side, for questions that cross agents.

use macm_causal::mechanism::{Detail, Mechanism, Series};
use macm_envs::{Key, Node, Spec};

use super::{Atlas, LocalModel, Source, Tracks, explanation::Explanation};

/// One column of a node, counted from the node's first.
pub type Cell = (Node, usize);

/// A team's mechanisms, with the journals that they were learned from.
pub struct TeamModel<'a> {
    spec: &'a Spec,
    atlas: &'a Atlas,
    locals: Vec<LocalModel>,
}

impl<'a> TeamModel<'a> {
    /// From each agent's model.
    pub fn new(spec: &'a Spec, atlas: &'a Atlas, locals: Vec<LocalModel>) -> Self {
        Self { spec, atlas, locals }
    }

    fn tracks(&self, node: Node) -> Option<&Tracks> {
        self.locals[self.atlas.keeper(node)?].tracks(self.atlas, node)
    }

    fn explanation(&self, (node, column): Cell) -> Option<(&LocalModel, &Explanation)> {
        let local = &self.locals[self.atlas.keeper(node)?];
        let own = local
            .explanations
            .iter()
            .find(|own| own.effect == Source { node, column, is_new: true });
        Some((local, own.filter(|own| own.mechanism.is_some())?))
    }

    /// The causes of `cell`, unless it has no mechanism.
    pub fn causes(&self, cell: Cell) -> Option<&[Source]> {
        self.explanation(cell).map(|own| &own.1.causes[..])
    }

    /// Whether `cell` is set in the second half of a step.
    pub fn is_late(&self, (node, column): Cell) -> bool {
        self.tracks(node).is_some_and(|own| own.0[column].is_late)
    }

    /// The values that `cell` had before each recorded step. There are none if no agent sees it.
    pub fn values(&self, (node, column): Cell) -> &[f32] {
        self.tracks(node).map_or(&[], |own| &own.0[column].old)
    }

    /// The mechanism of `cell`, refitted in full detail to one resample of the journal for each of `keys`.
    /// A key stands for the same rows in every mechanism that has them all.
    pub fn resampled(&self, cell: Cell, keys: &[Key]) -> Option<Vec<Mechanism>> {
        let (local, Explanation { effect, causes, since, .. }) = self.explanation(cell)?;
        let first = local.journal.first_row(*since);
        let series =
            |source: &Source| Some(source.series(self.spec, self.tracks(source.node)?, first));
        let (effect, causes) =
            (series(effect)?, causes.iter().map(series).collect::<Option<Vec<Series<'_>>>>()?);
        let (causes, count): (Vec<_>, _) = (causes.iter().collect(), local.journal.rows() - first);
        let fit = |key: &Key| {
            let mut stream = key.stream();
            let rows: Vec<u32> = (0..count).map(|_| stream.below(count) as u32).collect();
            Mechanism::fit(&effect, &causes, &rows, Detail::Fine)
        };
        Some(keys.iter().map(fit).collect())
    }
}
