//! The words of a `.dpomdp` file: entries, names and numbers.

use std::collections::HashMap;

use crate::suggestion;

/// The most states, and the most actions or observations of one agent.
const MAX_NAMES: usize = 1 << 20;
/// Rewards beyond this would overflow when they are squared in single precision.
const MAX_NUMBER: f64 = 1e15;

/// What is wrong with a file, and where.
pub(super) struct Fault {
    pub(super) line: usize,
    pub(super) cause: String,
}

/// A cause may quote the file, so characters that would not show are written as escapes.
pub(super) fn fault<T>(line: usize, cause: impl Into<String>) -> Result<T, Fault> {
    Err(Fault { line, cause: cause.into().escape_debug().to_string() })
}

/// The lines, whichever system ended them.
pub(super) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// A line with a colon, and the lines without one that follow it.
pub(super) struct Entry<'a> {
    pub(super) line: usize,
    /// What precedes the first colon, in lower case.
    pub(super) keyword: String,
    /// What lies between the colons.
    pub(super) selectors: Vec<&'a str>,
    /// What follows the last colon, by line, without empty lines.
    pub(super) data: Vec<(usize, &'a str)>,
}

pub(super) fn entries(text: &str) -> Result<Vec<Entry<'_>>, Fault> {
    let mut entries: Vec<Entry<'_>> = Vec::new();
    for (line, content) in (1..).zip(lines(text)) {
        let mut content = content.split('#').next().unwrap_or_default().trim();
        if let Some((keyword, rest)) = content.split_once(':') {
            let mut selectors: Vec<&str> = rest.split(':').map(str::trim).collect();
            content = selectors.pop().unwrap_or_default();
            let keyword = keyword.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
            entries.push(Entry { line, keyword, selectors, data: Vec::new() });
        }
        match entries.last_mut() {
            _ if content.is_empty() => {}
            Some(entry) => entry.data.push((line, content)),
            None => return fault(line, "expected `agents:`; a comment must start with `#`"),
        }
    }
    Ok(entries)
}

impl<'a> Entry<'a> {
    /// The words of the data, each with its line.
    pub(super) fn words(&self) -> impl Iterator<Item = (usize, &'a str)> {
        let words =
            |&(line, text): &(usize, &'a str)| text.split_whitespace().map(move |w| (line, w));
        self.data.iter().flat_map(words)
    }

    /// Whether the data are just `word`, in any letter case.
    pub(super) fn says(&self, word: &str) -> bool {
        matches!(self.data[..], [(_, text)] if text.eq_ignore_ascii_case(word))
    }

    /// Exactly `count` numbers, each with its line.
    pub(super) fn numbers(&self, count: usize) -> Result<Vec<(usize, f64)>, Fault> {
        let number = |(line, word): (usize, &str)| match word.parse::<f64>() {
            Ok(number) if number.abs() <= MAX_NUMBER => Ok((line, number)),
            Ok(_) => fault(line, format!("`{word}` is not a finite number below {MAX_NUMBER:e}")),
            Err(_) if word.contains([',', ';']) => fault(
                line,
                format!(
                    "`{word}` is not a number; use a decimal point, and spaces between numbers"
                ),
            ),
            Err(_) => {
                fault(line, format!("expected a number, found `{word}`; is a colon missing?"))
            }
        };
        let numbers = self.words().map(number).collect::<Result<Vec<_>, _>>()?;
        if numbers.len() != count {
            let found = numbers.len();
            return fault(
                self.line,
                format!("this entry takes {count} number(s), but has {found}"),
            );
        }
        Ok(numbers)
    }

    /// Exactly `count` probabilities, each with its line.
    pub(super) fn probabilities(&self, count: usize) -> Result<Vec<(usize, f64)>, Fault> {
        let numbers = self.numbers(count)?;
        match numbers.iter().find(|(_, number)| !(0.0..=1.0).contains(number)) {
            Some(&(line, number)) => fault(line, format!("{number} is not a probability")),
            None => Ok(numbers),
        }
    }
}

/// The states, or one agent's actions or observations: a count, or a list of names.
pub(super) struct Names<'a> {
    /// What they are, for messages.
    kind: String,
    pub(super) count: usize,
    pub(super) listed: Vec<&'a str>,
    indices: HashMap<&'a str, usize>,
}

impl<'a> Names<'a> {
    pub(super) fn new(kind: String, line: usize, mut listed: Vec<&'a str>) -> Result<Self, Fault> {
        let mut count = listed.len();
        if matches!(listed[..], [word] if word.bytes().all(|byte| byte.is_ascii_digit())) {
            count = listed.remove(0).parse().unwrap_or(usize::MAX);
        }
        if !(1..=MAX_NAMES).contains(&count) {
            return fault(line, format!("there must be from 1 to {MAX_NAMES} {kind}"));
        }
        let mut indices = HashMap::new();
        for (index, &name) in listed.iter().enumerate() {
            let plain =
                name.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter));
            if !plain || !name.starts_with(char::is_alphabetic) {
                let rule = "a name is a letter followed by letters, digits, `-` or `_`";
                return fault(line, format!("`{name}` is not a count or a name; {rule}"));
            }
            if indices.insert(name, index).is_some() {
                return fault(line, format!("`{name}` appears twice among the {kind}"));
            }
        }
        Ok(Self { kind, count, listed, indices })
    }

    /// The indices that a name, an index or `*` stands for.
    pub(super) fn select(&self, line: usize, word: &str) -> Result<std::ops::Range<usize>, Fault> {
        let Self { kind, count, .. } = self;
        match self.indices.get(word).copied().or_else(|| word.parse().ok()) {
            _ if word == "*" => Ok(0..*count),
            Some(index) if index < *count => Ok(index..index + 1),
            None if !self.listed.is_empty() => {
                let hint = suggestion(word, self.listed.iter().copied());
                fault(line, format!("`{word}` is not one of the {kind}; {hint}"))
            }
            _ => fault(
                line,
                format!("`{word}` is not one of the {kind}, which are 0 to {}", count - 1),
            ),
        }
    }

    pub(super) fn name(&self, index: usize) -> String {
        self.listed.get(index).map_or_else(|| index.to_string(), |&name| name.to_owned())
    }
}
