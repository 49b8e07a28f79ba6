//! The seven entries that open a `.dpomdp` file.

use super::{
    model::{Distribution, Joint},
    syntax::{Entry, Fault, Names, fault},
};

const MAX_AGENTS: usize = 64;

/// Every agent's actions, or every agent's observations.
pub(super) struct JointNames<'a> {
    agents: Vec<Names<'a>>,
    pub(super) joint: Joint,
}

impl<'a> JointNames<'a> {
    fn read(entry: &Entry<'a>, agents: usize) -> Result<Self, Fault> {
        let (kind, lines) = (&entry.keyword, entry.data.len());
        if lines != agents {
            let cause = format!("`{kind}:` needs a line for each of {agents} agents, not {lines}");
            return fault(entry.line, cause);
        }
        let names = |(agent, &(line, text)): (usize, &(usize, &'a str))| {
            Names::new(format!("{kind} of agent {agent}"), line, text.split_whitespace().collect())
        };
        let agents = entry.data.iter().enumerate().map(names).collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            joint: Joint { sizes: agents.iter().map(|names| names.count).collect() },
            agents,
        })
    }

    /// The joint indices that one word per agent, a joint index or `*` stands for.
    pub(super) fn select(&self, line: usize, text: &str) -> Result<Vec<usize>, Fault> {
        let (words, count): (Vec<&str>, _) =
            (text.split_whitespace().collect(), self.joint.count());
        if words.len() == self.agents.len() {
            return words.iter().zip(&self.agents).try_fold(vec![0], |joints, (word, names)| {
                let parts = names.select(line, word)?;
                let extend = |joint: &usize| {
                    parts.clone().map(|part| joint * names.count + part).collect::<Vec<_>>()
                };
                Ok(joints.iter().flat_map(extend).collect())
            });
        }
        match text.parse::<usize>() {
            _ if text == "*" => Ok((0..count).collect()),
            Ok(index) if index < count => Ok(vec![index]),
            _ => {
                let forms = format!("one word for each of {} agents, `*`, or", self.agents.len());
                fault(line, format!("`{text}` must be {forms} a joint index below {count}"))
            }
        }
    }

    pub(super) fn name(&self, joint: usize) -> String {
        let part = |(agent, names): (usize, &Names<'_>)| names.name(self.joint.part(joint, agent));
        self.agents.iter().enumerate().map(part).collect::<Vec<_>>().join(" ")
    }
}

pub(super) struct Header<'a> {
    /// The line of the last entry.
    pub(super) line: usize,
    pub(super) agents: Names<'a>,
    pub(super) discount: f64,
    /// 1 for rewards and −1 for costs.
    pub(super) sign: f64,
    pub(super) states: Names<'a>,
    pub(super) start: Distribution,
    pub(super) actions: JointNames<'a>,
    pub(super) observations: JointNames<'a>,
}

impl<'a> Header<'a> {
    pub(super) fn read(
        entries: &mut impl Iterator<Item = Entry<'a>>,
        last_line: usize,
    ) -> Result<Self, Fault> {
        let mut next = |keyword: &str| match entries.next() {
            Some(entry) if entry.keyword.split(' ').next() != Some(keyword) => {
                let order = "agents, discount, values, states, start, actions, observations";
                let found = &entry.keyword;
                fault(
                    entry.line,
                    format!("expected `{keyword}:`, not `{found}:`; the order is {order}"),
                )
            }
            Some(entry) if !entry.selectors.is_empty() => {
                fault(entry.line, format!("`{keyword}:` takes only one colon"))
            }
            Some(entry) => Ok(entry),
            None => fault(last_line, format!("the file ends before `{keyword}:`")),
        };
        let names = |entry: &Entry<'a>| {
            Names::new(entry.keyword.clone(), entry.line, entry.words().map(|(_, w)| w).collect())
        };
        let entry = next("agents")?;
        let agents = names(&entry)?;
        if agents.count > MAX_AGENTS {
            return fault(entry.line, format!("a file may have at most {MAX_AGENTS} agents"));
        }
        let (line, discount) = next("discount")?.numbers(1)?[0];
        if !(0.0..=1.0).contains(&discount) {
            return fault(line, format!("the discount must be from 0 to 1, not {discount}"));
        }
        let sign = match next("values")? {
            entry if entry.says("reward") => 1.0,
            entry if entry.says("cost") => -1.0,
            entry => return fault(entry.line, "`values:` must be `reward` or `cost`"),
        };
        let states = names(&next("states")?)?;
        let start = start(&next("start")?, &states)?;
        let actions = JointNames::read(&next("actions")?, agents.count)?;
        let entry = next("observations")?;
        let observations = JointNames::read(&entry, agents.count)?;
        Ok(Self { line: entry.line, agents, discount, sign, states, start, actions, observations })
    }
}

fn start(entry: &Entry<'_>, states: &Names<'_>) -> Result<Distribution, Fault> {
    let one_state = matches!(entry.data[..], [(_, word)] if states.select(0, word).is_ok());
    let one_name = matches!(entry.data[..], [(_, word)] if word.starts_with(char::is_alphabetic));
    let includes = match entry.keyword.as_str() {
        "start" if entry.says("uniform") && !one_state => {
            return uniform(entry.line, &vec![true; states.count]);
        }
        "start" if !one_state && !one_name => {
            let row: Vec<f64> =
                entry.probabilities(states.count)?.iter().map(|&(_, p)| p).collect();
            return Distribution::new(&row).or_else(|sum| {
                fault(entry.line, format!("the start probabilities sum to {sum}, not 1"))
            });
        }
        "start" | "start include" => true,
        "start exclude" => false,
        _ => return fault(entry.line, "expected `start:`, `start include:` or `start exclude:`"),
    };
    let mut included = vec![!includes; states.count];
    for (line, word) in entry.words() {
        included[states.select(line, word)?].fill(includes);
    }
    uniform(entry.line, &included)
}

fn uniform(line: usize, included: &[bool]) -> Result<Distribution, Fault> {
    let states: Vec<usize> = (0..included.len()).filter(|&state| included[state]).collect();
    if states.is_empty() {
        return fault(line, "no state is left to start in");
    }
    Ok(Distribution(states.iter().map(|&state| (state, 1.0 / states.len() as f64)).collect()))
}
