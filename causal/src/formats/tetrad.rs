//! Tetrad's text form. A hidden node is in brackets, and `X:2` is X two steps earlier.

use std::fmt::Write;

use super::{Builder, marks};
use crate::{Class, Edge, Error, Graph, Result, error::refuse};

pub(super) fn is_heading(line: &str) -> bool {
    line.trim().get(..6).is_some_and(|start| start.eq_ignore_ascii_case("graph "))
        && line.trim_end().ends_with(':')
}

fn split_lag(name: &str) -> (&str, Option<usize>) {
    let parts = name.rsplit_once(':').and_then(|(name, lag)| Some((name, Some(lag.parse().ok()?))));
    parts.unwrap_or((name, None))
}

fn edge(builder: &mut Builder, line: &str) -> Result<()> {
    let mut words: Vec<&str> = line.split_whitespace().collect();
    if words[0].strip_suffix('.').is_some_and(|number| number.parse::<usize>().is_ok()) {
        words.remove(0);
    }
    let place = words.iter().position(|word| marks(word).is_some());
    let place = place.ok_or_else(|| {
        Error::new(format!("expected an edge such as `1. A --> B`, but found `{line}`"))
    })?;
    let one = words[..place].join(" ");
    // Notes such as `dd nl` may follow the second name.
    let mut others = (place + 2..=words.len()).rev().map(|end| words[place + 1..end].join(" "));
    let is_known = |name: &str| builder.nodes.contains(split_lag(name).0);
    let Some(other) = others.find(|name| is_known(name)).filter(|_| is_known(&one)) else {
        return refuse(format!("an end of `{}` is not among the nodes", words.join(" ")));
    };
    let ((one, earlier), (other, later)) = (split_lag(&one), split_lag(&other));
    let lag = earlier.or(later).map(|_| earlier.unwrap_or(0).abs_diff(later.unwrap_or(0)));
    builder.marked(
        [one, other],
        marks(words[place]).expect("it was found so"),
        Edge { lag, ..Edge::default() },
    )
}

pub(super) fn parse(text: &str) -> Result<Graph> {
    let (mut builder, mut section) = (Builder::default(), String::new());
    for (line, number) in text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty())
    {
        match section.as_str() {
            _ if is_heading(line) => section = line.to_lowercase(),
            "graph nodes:" => {
                for name in line.split([';', ',']).map(str::trim).filter(|name| !name.is_empty()) {
                    let hidden = name.strip_prefix('(').and_then(|inner| inner.strip_suffix(')'));
                    builder.node(split_lag(hidden.unwrap_or(name)).0);
                    builder.graph.hidden.extend(hidden.map(String::from));
                }
            }
            // Lists of triples may follow the edges.
            "graph edges:" if line.ends_with(':') => section.clear(),
            "graph edges:" => edge(&mut builder, line).map_err(|error| error.at(number))?,
            "graph attributes:" if let Some(name) = line.strip_prefix("class: ") => {
                builder.graph.class = Class::of(name)
            }
            _ => {}
        }
    }
    builder.finish()
}

pub(super) fn write(graph: &Graph) -> Result<String> {
    let is_unfit = |name: &&String| {
        name.contains([';', ',', '\n', '\r', ':'])
            || name.starts_with('(')
            || name.split_whitespace().any(|word| marks(word).is_some())
    };
    if let Some(name) = graph.nodes.iter().find(is_unfit) {
        return refuse(format!("Tetrad's text cannot hold the name `{name}`; write JSON or DOT"));
    }
    let earlier =
        |edge: &Edge| edge.lag.filter(|&lag| lag > 0).map(|lag| format!("{}:{lag}", edge.from));
    let present = graph
        .nodes
        .iter()
        .map(|name| if graph.hidden.contains(name) { format!("({name})") } else { name.clone() });
    let nodes: indexmap::IndexSet<String> =
        present.chain(graph.edges.iter().filter_map(earlier)).collect();
    let mut text = format!("Graph Nodes:\n{}\n\nGraph Edges:\n", Vec::from_iter(nodes).join(";"));
    for (edge, number) in graph.edges.iter().zip(1..) {
        let _ = writeln!(
            text,
            "{number}. {} {} {}",
            earlier(edge).unwrap_or(edge.from.clone()),
            edge.kind.symbol(),
            edge.to
        );
    }
    if let Some(class) = graph.class {
        let _ = writeln!(text, "\nGraph Attributes:\nclass: {}", class.name());
    }
    Ok(text)
}
