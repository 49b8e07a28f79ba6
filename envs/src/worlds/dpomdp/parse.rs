//! Reads the `.dpomdp` format of the MADP toolbox into a checked [`Model`].
//!
//! A header of seven entries is followed by `T`, `O` and `R` entries, each of which overwrites what
//! earlier ones wrote. Rows are therefore checked only at the end.

use super::{
    header::Header,
    model::{Distribution, Model},
    syntax::{Entry, Fault, entries, fault, lines},
};

/// The most numbers that the tables may hold, which is 1 GiB.
const MAX_CELLS: usize = 1 << 27;
/// What keeping a row costs besides its numbers, counted in numbers.
const ROW_OVERHEAD: usize = 32;
/// The most numbers that all entries together may write, after their wildcards are expanded.
const MAX_WRITES: usize = 1 << 30;

pub(super) fn model(text: &str) -> Result<Model, Fault> {
    let last_line = lines(text).count().max(1);
    let mut entries = entries(text)?.into_iter();
    let header = Header::read(&mut entries, last_line)?;
    let (states, observations) = (header.states.count, header.observations.joint.count());
    let rows = header.actions.joint.count().saturating_mul(states);
    let cells = rows.saturating_mul(observations.saturating_add(states + ROW_OVERHEAD));
    let mut budget = Budget { cells: 0, writes: 0 };
    budget.spend(header.line, cells, 0)?;
    let (transitions, emissions) = (Table::new(rows, states), Table::new(rows, observations));
    let mut body = Body { header, transitions, emissions, rewards: vec![vec![0.0]; rows], budget };
    entries.try_for_each(|entry| body.apply(entry))?;
    body.finish(last_line)
}

struct Budget {
    cells: usize,
    writes: usize,
}

impl Budget {
    fn spend(&mut self, line: usize, cells: usize, writes: usize) -> Result<(), Fault> {
        self.cells = self.cells.saturating_add(cells);
        self.writes = self.writes.saturating_add(writes);
        if self.cells > MAX_CELLS {
            return fault(
                line,
                format!("the tables would not fit in memory; the limit is {MAX_CELLS} numbers"),
            );
        }
        if self.writes > MAX_WRITES {
            return fault(line, format!("the wildcards write more than {MAX_WRITES} numbers"));
        }
        Ok(())
    }
}

/// Transition or observation probabilities.
struct Table {
    width: usize,
    cells: Vec<f64>,
    /// The line that last wrote each row, or zero.
    lines: Vec<usize>,
}

impl Table {
    fn new(rows: usize, width: usize) -> Self {
        Self { width, cells: vec![0.0; rows * width], lines: vec![0; rows] }
    }
}

/// What an entry writes into the rows and columns that it selects.
enum Data {
    Constant(f64),
    Identity,
    /// One row for all rows, or a matrix. Each number has its line.
    Numbers(Vec<(usize, f64)>),
}

impl Data {
    /// `depth` is how many of the row and the column the entry's selectors fix.
    fn read(entry: &Entry<'_>, depth: usize, rows: usize, width: usize) -> Result<Self, Fault> {
        let count = [rows * width, width, 1][depth];
        let is_reward = entry.keyword == "r";
        if !is_reward && depth < 2 && entry.says("uniform") {
            return Ok(Self::Constant(1.0 / width as f64));
        }
        if !is_reward && depth == 0 && rows == width && entry.says("identity") {
            return Ok(Self::Identity);
        }
        let numbers = if is_reward { entry.numbers(count) } else { entry.probabilities(count) }?;
        Ok(if count == 1 { Self::Constant(numbers[0].1) } else { Self::Numbers(numbers) })
    }

    /// The number for a cell, and its line if that can differ from the entry's.
    fn at(&self, row: usize, column: usize, width: usize) -> (Option<usize>, f64) {
        match self {
            Self::Constant(value) => (None, *value),
            Self::Identity => (None, f64::from(row == column)),
            Self::Numbers(numbers) => {
                let (line, value) = numbers[(row * width + column) % numbers.len()];
                (Some(line), value)
            }
        }
    }
}

struct Body<'a> {
    header: Header<'a>,
    transitions: Table,
    emissions: Table,
    /// For each joint action and state: one reward, one per next state, or one per next state and
    /// joint observation. Most files need only the first, and the last would often not fit.
    rewards: Vec<Vec<f64>>,
    budget: Budget,
}

impl Body<'_> {
    fn apply(&mut self, mut entry: Entry<'_>) -> Result<(), Fault> {
        // The toolbox allows `T: action` without a colon before a matrix on the next line.
        if entry.selectors.is_empty() && entry.data.len() > 1 {
            entry.selectors.push(entry.data.remove(0).1);
        }
        let (line, header) = (entry.line, &self.header);
        let (leading, form) = match entry.keyword.as_str() {
            "t" => (1, "T: action : state : next state : probability"),
            "o" => (1, "O: action : next state : observation : probability"),
            "r" => (2, "R: action : state : next state : observation : reward"),
            other => return fault(line, format!("expected `T:`, `O:` or `R:`, not `{other}:`")),
        };
        let Some(depth) = entry.selectors.len().checked_sub(leading).filter(|&depth| depth <= 2)
        else {
            return fault(line, format!("this entry has the wrong number of colons for `{form}`"));
        };
        let selector = |index: usize| entry.selectors.get(index).copied().unwrap_or("*");
        let actions = header.actions.select(line, selector(0))?;
        let (states, rows) = (header.states.count, header.states.select(line, selector(leading))?);
        let (width, columns) = match (entry.keyword.as_str(), selector(leading + 1)) {
            ("t", word) => (states, header.states.select(line, word)?.collect()),
            (_, words) => (self.emissions.width, header.observations.select(line, words)?),
        };
        let data = Data::read(&entry, depth, states, width)?;

        if entry.keyword != "r" {
            let is_transition = entry.keyword == "t";
            let table = if is_transition { &mut self.transitions } else { &mut self.emissions };
            self.budget.spend(line, 0, actions.len() * rows.len() * columns.len())?;
            for (action, row) in actions.iter().flat_map(|a| rows.clone().map(move |row| (a, row)))
            {
                for &column in &columns {
                    let (own_line, value) = data.at(row, column, width);
                    table.cells[(action * states + row) * width + column] = value;
                    table.lines[action * states + row] = own_line.unwrap_or(line);
                }
            }
            return Ok(());
        }

        let needed = match data {
            Data::Constant(_) if columns.len() == width && rows.len() == states => 1,
            Data::Constant(_) if columns.len() == width => states,
            _ => states * width,
        };
        let sources = header.states.select(line, selector(1))?;
        for index in actions.iter().flat_map(|a| sources.clone().map(move |s| a * states + s)) {
            let rewards = &mut self.rewards[index];
            if rewards.len() < needed {
                self.budget.spend(line, needed - rewards.len(), 0)?;
                let repeats = needed / rewards.len();
                *rewards = rewards.iter().flat_map(|&r| std::iter::repeat_n(r, repeats)).collect();
            }
            let (rows, columns) = match rewards.len() {
                1 => (0..1, &[0][..]),
                length if length == states => (rows.clone(), &[0][..]),
                _ => (rows.clone(), &columns[..]),
            };
            self.budget.spend(line, 0, rows.len() * columns.len())?;
            let stride = rewards.len() / states;
            for (row, &column) in rows.flat_map(|row| columns.iter().map(move |c| (row, c))) {
                rewards[row * stride + column] = data.at(row, column, width).1;
            }
        }
        Ok(())
    }

    fn distributions(
        &self,
        table: &Table,
        kind: &str,
        last_line: usize,
    ) -> Result<Vec<Distribution>, Fault> {
        let Header { states, actions, .. } = &self.header;
        let check = |(index, row): (usize, &[f64])| {
            Distribution::new(row).or_else(|sum| {
                let (action, state) = (index / states.count, index % states.count);
                let row = format!("`{kind}: {} : {}`", actions.name(action), states.name(state));
                match table.lines[index] {
                    0 => fault(last_line, format!("the file ends without probabilities for {row}")),
                    line => fault(line, format!("the probabilities of {row} sum to {sum}, not 1")),
                }
            })
        };
        table.cells.chunks(table.width).enumerate().map(check).collect()
    }

    fn finish(self, last_line: usize) -> Result<Model, Fault> {
        let transitions = self.distributions(&self.transitions, "T", last_line)?;
        let emissions = self.distributions(&self.emissions, "O", last_line)?;
        let Header { agents, discount, sign, states, start, actions, observations, .. } =
            self.header;
        let (states, width) = (states.count, self.emissions.width);
        let expected = |(index, rewards): (usize, &Vec<f64>)| {
            let on_reaching = |next: usize| match rewards.len() {
                1 => rewards[0],
                length if length == states => rewards[next],
                _ => {
                    let seen = &emissions[index - index % states + next].0;
                    seen.iter().map(|&(joint, p)| p * rewards[next * width + joint]).sum()
                }
            };
            sign * transitions[index].0.iter().map(|&(next, p)| p * on_reaching(next)).sum::<f64>()
        };
        let rewards = self.rewards.iter().enumerate().map(expected).collect();
        let name = |agent: usize| match agents.listed.get(agent) {
            Some(&name) => name.to_owned(),
            None => format!("agent-{agent}"),
        };
        Ok(Model {
            agents: (0..agents.count).map(name).collect(),
            discount,
            states,
            actions: actions.joint,
            observations: observations.joint,
            start,
            transitions,
            emissions,
            rewards,
        })
    }
}
