//! Turns a world's variables into the numbers that a network takes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Domain, Spec, VariableId};

/// Encodes a list of variables: discrete ones one-hot, real ones divided by their scale.
#[derive(Clone, Debug, Default)]
pub struct Encoder {
    /// Each discrete column, with its features.
    one_hot: Vec<(usize, Range<usize>)>,
    /// Each real column, with its feature and its factor.
    scaled: Vec<(usize, usize, f32)>,
    width: usize,
}

impl Encoder {
    /// An encoder for `variables`, in that order.
    pub fn new(spec: &Spec, variables: impl IntoIterator<Item = VariableId>) -> Self {
        Self::default().and(spec, variables)
    }

    /// The same with more `variables`.
    fn and(mut self, spec: &Spec, variables: impl IntoIterator<Item = VariableId>) -> Self {
        for variable in variables.into_iter().map(|id| &spec.variables[id]) {
            let (columns, first) = (variable.columns.clone(), self.width);
            match variable.domain {
                Domain::Discrete { levels } => {
                    self.one_hot.push((columns.start, first..first + levels));
                    self.width += levels;
                }
                Domain::Real { width, scale } => {
                    let places = columns.zip(first..);
                    self.scaled
                        .extend(places.map(|(column, feature)| (column, feature, scale.recip())));
                    self.width += width;
                }
            }
        }
        self
    }

    /// An encoder for the global state, which a centralised critic would see.
    pub fn global_state(spec: &Spec) -> Self {
        Self::new(spec, 0..spec.variables.len())
    }

    /// The features per replica.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Appends the features of each row of `values`, which has `row_width` columns.
    pub fn encode(&self, values: &[f32], row_width: usize, features: &mut Vec<f32>) {
        let start = features.len();
        features.resize(start + values.len() / row_width * self.width, 0.0);
        let encoded = features[start..].chunks_exact_mut(self.width.max(1));
        for (row, encoded) in values.chunks_exact(row_width).zip(encoded) {
            for (column, levels) in &self.one_hot {
                encoded[levels.clone()][row[*column] as u32 as usize] = 1.0;
            }
            for &(column, feature, factor) in &self.scaled {
                encoded[feature] = row[column] * factor;
            }
        }
    }
}

/// The features that do not come from an agent's own variables: columns of others' that it can subscribe
/// to, and its memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Slots {
    /// For its policy and its critic.
    pub policy: usize,
    /// For its critic alone.
    pub critic: usize,
    /// For what its policy remembers of the episode. These come last in a row of features.
    pub memory: usize,
}

/// The column that fills each of an agent's [`Slots`], the policy's first. An empty one reads zero.
pub type Subscriptions = [Option<Heard>];

/// A column of another's variable, as one number of magnitude about 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heard {
    /// The variable.
    pub variable: VariableId,
    /// Its column in a replica's row.
    pub column: usize,
    centre: f32,
    factor: f32,
}

impl Heard {
    /// One for each column of `variable`.
    pub fn all(spec: &Spec, variable: VariableId) -> impl Iterator<Item = Self> + use<> {
        let (centre, factor) = match spec.variables[variable].domain {
            Domain::Discrete { levels } => {
                ((levels - 1) as f32 / 2.0, 2.0 / (levels - 1).max(1) as f32)
            }
            Domain::Real { scale, .. } => (0.0, scale.recip()),
        };
        let columns = spec.variables[variable].columns.clone();
        columns.map(move |column| Self { variable, column, centre, factor })
    }

    /// Its number in a replica's `row`.
    pub fn read(self, row: &[f32]) -> f32 {
        (row[self.column] - self.centre) * self.factor
    }
}

/// Where one feature of a policy comes from: (x − `centre`)·`factor` or, if there is a `level`, whether x is
/// that. x is in this `column` of a replica's row.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Feature {
    column: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    level: Option<usize>,
    centre: f32,
    factor: f32,
}

/// All that reaches one agent from the world, apart from its reward.
#[derive(Clone, Debug)]
pub struct Senses {
    /// The policy's features, followed by those for the critic alone.
    encoder: Encoder,
    policy_width: usize,
    slots: Slots,
    row_width: usize,
    /// The mask of an absent agent.
    idle: Vec<f32>,
    mask: Option<Range<usize>>,
    presence: Option<usize>,
}

impl Senses {
    /// The senses of `agent`, with its `slots` last among the features of its policy and of its critic.
    pub fn new(spec: &Spec, agent: usize, slots: Slots) -> Self {
        let agent = &spec.agents[agent];
        let mut policy = Encoder::new(spec, agent.observes.iter().copied().chain(agent.intent));
        policy.width += slots.policy;
        let policy_width = policy.width;
        let mut encoder = policy.and(spec, agent.critic_sees.iter().copied().chain(agent.presence));
        encoder.width += slots.critic + slots.memory;
        let mut idle = vec![0.0; agent.action.choices().max(1)];
        agent.action.parts().for_each(|part| idle[part.start] = 1.0);
        let columns = |variable: VariableId| spec.variables[variable].columns.clone();
        Self {
            encoder,
            policy_width,
            slots,
            row_width: spec.width(),
            idle,
            mask: agent.mask.map(columns),
            presence: agent.presence.map(|presence| columns(presence).start),
        }
    }

    /// The features per replica, all of which the critic sees.
    pub fn width(&self) -> usize {
        self.encoder.width()
    }

    /// How many of the features, from the first, the policy sees.
    pub fn policy_width(&self) -> usize {
        self.policy_width
    }

    /// Whether some choices are forbidden at times.
    pub fn is_masked(&self) -> bool {
        self.mask.is_some() || self.presence.is_some()
    }

    /// What the policy's features are, for a program that makes them itself.
    pub fn policy_features(&self, subscriptions: &Subscriptions) -> Vec<Feature> {
        let mut features = vec![Feature::default(); self.width()];
        for &(column, ref places) in &self.encoder.one_hot {
            for (level, feature) in features[places.clone()].iter_mut().enumerate() {
                *feature = Feature { column, level: Some(level), ..Feature::default() };
            }
        }
        for &(column, place, factor) in &self.encoder.scaled {
            features[place] = Feature { column, factor, ..Feature::default() };
        }
        features.truncate(self.policy_width);
        let slots = features[self.policy_width - self.slots.policy..].iter_mut();
        for (feature, heard) in slots.zip(subscriptions) {
            if let &Some(Heard { column, centre, factor, .. }) = heard {
                *feature = Feature { column, level: None, centre, factor };
            }
        }
        features
    }

    /// Whether the agent is away in the replica whose variables are `row`.
    pub fn is_absent(&self, row: &[f32]) -> bool {
        self.presence.is_some_and(|column| row[column] == 0.0)
    }

    /// Appends the features of each row of `values`, with an empty memory.
    pub fn features(&self, values: &[f32], subscriptions: &Subscriptions, features: &mut Vec<f32>) {
        let (start, width) = (features.len(), self.width());
        self.encoder.encode(values, self.row_width, features);
        let places = (self.policy_width - self.slots.policy..self.policy_width)
            .chain(width - self.slots.memory - self.slots.critic..width - self.slots.memory);
        for (heard, place) in subscriptions.iter().zip(places) {
            let Some(heard) = heard else { continue };
            let rows =
                features[start..].chunks_exact_mut(width).zip(values.chunks_exact(self.row_width));
            rows.for_each(|(features, row)| features[place] = heard.read(row));
        }
    }

    /// Appends a mask for each row of `values`, if the agent [is masked](Self::is_masked).
    /// An absent agent is left only its first choice, so its policy learns nothing from that step. With
    /// continuous actions, the mask is one number that says whether it is present.
    pub fn masks(&self, values: &[f32], masks: &mut Vec<f32>) {
        if !self.is_masked() {
            return;
        }
        for row in values.chunks_exact(self.row_width) {
            if self.is_absent(row) {
                masks.extend_from_slice(&self.idle);
            } else if let Some(columns) = &self.mask {
                masks.extend_from_slice(&row[columns.clone()]);
            } else {
                masks.resize(masks.len() + self.idle.len(), 1.0);
            }
        }
    }
}
