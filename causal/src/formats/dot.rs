//! DOT, and dagitty's language, which is DOT with more kinds of edge. Bare statements such as
//! `Z -> X -> Y; X <-> Y` are read too.

use std::{collections::HashMap, fmt::Write};

use super::{Builder, marks};
use crate::{
    Class, Edge, EdgeKind, Graph, Result,
    graph::Mark,
    scanner::{Scanner, is_in_name},
};

/// Longer ones come before their beginnings.
const SYMBOLS: [&str; 14] =
    ["<->", "-->", "<--", "---", "@->", "<-@", "@-@", "@--", "--@", "o->", "o-o", "->", "<-", "--"];

type Attributes = HashMap<String, String>;

struct Parser<'a> {
    scanner: Scanner<'a>,
    builder: Builder,
}

impl Parser<'_> {
    fn name(&mut self) -> Result<String> {
        if let Some(name) = self.scanner.quoted('"')? {
            return Ok(name);
        }
        // A hyphen may be part of a name, as in `cap-gain`, unless it starts an edge.
        let is_hyphen =
            |rest: &str| rest.strip_prefix('-').is_some_and(|after| after.starts_with(is_in_name));
        match self.scanner.take(|rest| rest.starts_with(is_in_name) || is_hyphen(rest)) {
            "" => self.scanner.unexpected("a name"),
            name => Ok(name.to_owned()),
        }
    }

    fn value(&mut self) -> Result<String> {
        if !self.scanner.rest().starts_with('<') {
            return self.name();
        }
        // An HTML label ends where its angle brackets balance.
        let depth = std::cell::Cell::new(0);
        self.scanner.take(|rest| {
            depth.set(
                depth.get() + i32::from(rest.starts_with('<')) - i32::from(rest.starts_with('>')),
            );
            depth.get() > 0
        });
        self.scanner.expect(">").map(|()| String::new())
    }

    fn attributes(&mut self, into: &mut Attributes) -> Result<()> {
        while self.scanner.eat("[") {
            while !self.scanner.eat("]") {
                let key = self.name()?.to_lowercase();
                into.insert(key, if self.scanner.eat("=") { self.value()? } else { "true".into() });
                let _ = self.scanner.eat(",") || self.scanner.eat(";");
            }
        }
        Ok(())
    }

    /// One node, or those of a block.
    fn nodes(&mut self, edge_defaults: &Attributes) -> Result<Vec<String>> {
        if self.scanner.eat_word("subgraph") && !self.scanner.rest().starts_with('{') {
            self.name()?;
        }
        if self.scanner.eat("{") {
            return self.statements(edge_defaults.clone(), true);
        }
        let name = self.name()?;
        // A port says only where to draw.
        while self.scanner.eat(":") {
            self.name()?;
        }
        Ok(vec![name])
    }

    fn edges(&mut self, symbol: &str, ends: &[Vec<String>], attributes: &Attributes) -> Result<()> {
        let (get, mut marks) = (
            |key: &str| attributes.get(key).map(String::as_str),
            marks(symbol).expect("all symbols have marks"),
        );
        if symbol == "->" {
            let mark = |key, is_drawn: bool| match get(key) {
                _ if !is_drawn => Mark::Tail,
                Some("none") => Mark::Tail,
                Some("odot") => Mark::Circle,
                _ => Mark::Arrow,
            };
            let direction = get("dir").unwrap_or("forward");
            marks = [
                mark("arrowtail", matches!(direction, "back" | "both")),
                mark("arrowhead", matches!(direction, "forward" | "both")),
            ];
        }
        let number = |key| get(key).and_then(|text| text.parse::<f64>().ok());
        let rest = Edge {
            lag: number("lag").map(|lag| lag as usize),
            weight: number("beta"),
            confidence: number("confidence"),
            ..Edge::default()
        };
        let mut pairs =
            ends[0].iter().flat_map(|one| ends[1].iter().map(move |other| [one.as_str(), other]));
        pairs
            .try_for_each(|pair| self.builder.marked(pair, marks, rest.clone()))
            .map_err(|error| self.scanner.place(error))
    }

    /// Reads up to the end of the block or of the text, and returns the nodes that were named.
    fn statements(&mut self, mut edge_defaults: Attributes, is_block: bool) -> Result<Vec<String>> {
        self.scanner.enter()?;
        let mut named = Vec::new();
        while !(if is_block { self.scanner.eat("}") } else { self.scanner.rest().is_empty() }) {
            if self.scanner.eat(";") || self.scanner.eat(",") {
                continue;
            }
            let is_default = |word: &str| {
                self.scanner
                    .rest()
                    .strip_prefix(word)
                    .is_some_and(|after| after.trim_start().starts_with('['))
            };
            if let Some(word) = ["edge", "node", "graph"].into_iter().find({
                let mut is_default = is_default;
                move |word| is_default(word)
            }) {
                let mut others = Attributes::new();
                self.scanner.eat(word);
                self.attributes(if word == "edge" { &mut edge_defaults } else { &mut others })?;
                continue;
            }
            let (mut chain, mut symbols) = (vec![self.nodes(&edge_defaults)?], Vec::new());
            if self.scanner.eat("=") {
                let value = self.value()?;
                if chain[0] == ["class"] {
                    self.builder.graph.class = Class::of(&value);
                }
                continue;
            }
            while let Some(symbol) = SYMBOLS.into_iter().find(|symbol| self.scanner.eat(symbol)) {
                symbols.push(symbol);
                chain.push(self.nodes(&edge_defaults)?);
            }
            let mut attributes = edge_defaults.clone();
            self.attributes(&mut attributes)?;
            chain.iter().flatten().for_each(|name| _ = self.builder.node(name));
            symbols
                .iter()
                .zip(chain.windows(2))
                .try_for_each(|(symbol, ends)| self.edges(symbol, ends, &attributes))?;
            let is_set = |key: &&str| attributes.get(*key).is_some_and(|value| value != "false");
            if symbols.is_empty() && ["latent", "unobserved", "hidden"].iter().any(is_set) {
                self.builder.graph.hidden.extend(chain[0].iter().cloned());
            }
            named.extend(chain.into_iter().flatten());
        }
        self.scanner.leave();
        Ok(named)
    }
}

pub(super) fn parse(text: &str) -> Result<Graph> {
    let mut parser = Parser { scanner: Scanner::new(text), builder: Builder::default() };
    parser.scanner.eat_word("strict");
    let kind = ["digraph", "graph", "dag", "pdag", "mag", "pag"]
        .into_iter()
        .find(|kind| parser.scanner.eat_word(kind));
    if kind.is_some() {
        if !parser.scanner.rest().starts_with('{') {
            parser.name()?;
        }
        parser.scanner.expect("{")?;
    }
    // In a MAG, as in a PAG, a directed edge may hide a confounder.
    parser.builder.graph.class = matches!(kind, Some("mag" | "pag")).then_some(Class::Pag);
    parser.statements(Attributes::new(), kind.is_some())?;
    if !parser.scanner.rest().is_empty() {
        return parser.scanner.unexpected("the end");
    }
    if kind.is_none() && parser.builder.graph.edges.is_empty() {
        return crate::error::refuse(
            "it is not a graph in JSON, DOT, dagitty or Tetrad text, nor a table with the columns `from` and `to`",
        );
    }
    parser.builder.finish()
}

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""))
}

/// The nodes and edges, where `style` gives an edge's symbol and first attributes.
fn body(
    graph: &Graph,
    latent: &str,
    style: impl Fn(&Edge) -> (&'static str, Vec<String>),
) -> String {
    let mut text = String::new();
    if let Some(class) = graph.class {
        let _ = writeln!(text, "  class=\"{}\"", class.name());
    }
    for node in &graph.nodes {
        let _ = writeln!(
            text,
            "  {}{}",
            quote(node),
            if graph.hidden.contains(node) { latent } else { "" }
        );
    }
    for edge in &graph.edges {
        let (symbol, mut attributes) = style(edge);
        let numbers = [
            ("lag", edge.lag.map(|lag| lag as f64)),
            ("beta", edge.weight),
            ("confidence", edge.confidence),
        ];
        attributes.extend(
            numbers.into_iter().filter_map(|(key, value)| Some(format!("{key}=\"{}\"", value?))),
        );
        let attributes = if attributes.is_empty() {
            String::new()
        } else {
            format!(" [{}]", attributes.join(", "))
        };
        let _ = writeln!(text, "  {} {symbol} {}{attributes}", quote(&edge.from), quote(&edge.to));
    }
    text
}

pub(super) fn write_dot(graph: &Graph) -> String {
    let style = |edge: &Edge| {
        let marks = match edge.kind {
            EdgeKind::Directed => None,
            EdgeKind::Undirected => Some("dir=none"),
            EdgeKind::Bidirected => Some("dir=both, style=dashed"),
            EdgeKind::PartlyDirected => Some("dir=both, arrowtail=odot"),
            EdgeKind::Unknown => Some("dir=both, arrowtail=odot, arrowhead=odot"),
        };
        let label = edge.lag.filter(|&lag| lag > 0).map(|lag| format!("label=\"lag {lag}\""));
        ("->", marks.map(String::from).into_iter().chain(label).collect())
    };
    format!("digraph {{\n{}}}\n", body(graph, " [latent=true, style=dashed]", style))
}

pub(super) fn write_dagitty(graph: &Graph) -> String {
    let is_partial = graph.edges.iter().any(|edge| edge.kind == EdgeKind::Undirected);
    let kind = if graph.is_pag() {
        "pag"
    } else if is_partial {
        "pdag"
    } else {
        "dag"
    };
    let style = |edge: &Edge| (["->", "--", "<->", "@->", "@-@"][edge.kind as usize], Vec::new());
    format!("{kind} {{\n{}}}\n", body(graph, " [latent]", style))
}
