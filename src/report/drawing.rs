//! Draws a graph over the agents: on the world's map, around a circle, or as a matrix for a large team.

use std::{collections::BTreeMap, f32::consts::TAU};

use macm_agents::credit::Influence;
use macm_envs::{Result, Spec};
use serde_json::{Value, json};

use super::render;
use crate::plan::Plan;

/// The side of the picture.
const SIZE: f32 = 600.0;
/// The most agents and edges that are drawn one by one.
const MAX_ON_MAP: usize = 1100;
const MAX_ON_CIRCLE: usize = 64;
const MAX_ARROWS: usize = 5000;
/// The most cells along a side of the matrix.
const MAX_CELLS: usize = 128;
/// The least width of the roads that are shown around the agents, in metres.
const ROADS_AROUND: f32 = 400.0;

type Point = [f32; 2];

/// Every edge, with its size as a share of the largest.
fn strengths(graph: &[Vec<Influence>]) -> impl Iterator<Item = (usize, usize, f32)> {
    let largest =
        graph.iter().flatten().filter_map(|edge| edge.size).fold(f32::MIN_POSITIVE, f32::max);
    let own = move |from: usize, edge: &Influence| {
        (from, edge.target, edge.size.map_or(0.5, |size| size / largest))
    };
    graph
        .iter()
        .enumerate()
        .flat_map(move |(from, edges)| edges.iter().map(move |edge| own(from, edge)))
}

fn rounded(value: f32) -> f64 {
    (f64::from(value) * 10.0).round() / 10.0
}

/// Arrows that bend to their right, so that the two of a mutual pair stay apart, and by `inward` of
/// their length towards the middle of the picture.
fn arrows(
    spec: &Spec,
    graph: &[Vec<Influence>],
    centres: &[Point],
    radius: f32,
    inward: f32,
) -> Vec<Value> {
    let arrow = |(from, to, strength): (usize, usize, f32)| {
        let ([x0, y0], [x1, y1]) = (centres[from], centres[to]);
        let (x, y) = ((x0 + x1 - SIZE) / 2.0, (y0 + y1 - SIZE) / 2.0);
        let kept = (1.0 - inward * (x1 - x0).hypot(y1 - y0) / x.hypot(y).max(1.0)).max(0.4);
        let bend =
            [SIZE / 2.0 + kept * x - 0.14 * (y1 - y0), SIZE / 2.0 + kept * y + 0.14 * (x1 - x0)];
        let rim = |[x, y]: Point, gap: f32| {
            let share = gap / (bend[0] - x).hypot(bend[1] - y).max(1e-3);
            format!("{} {}", rounded(x + share * (bend[0] - x)), rounded(y + share * (bend[1] - y)))
        };
        let width = (0.6 + 2.4 * strength) * (radius / 12.0).clamp(0.3, 1.6);
        let (start, end) =
            (rim(centres[from], radius), rim(centres[to], radius + 3.0 * width + 1.0));
        json!({
            "path": format!("M{start}Q{} {} {end}", rounded(bend[0]), rounded(bend[1])),
            "width": rounded(width),
            "title": format!("{} → {}", spec.agents[from].name, spec.agents[to].name),
        })
    };
    strengths(graph).map(arrow).collect()
}

fn node(name: &str, [x, y]: Point, label: Value) -> Value {
    json!({ "name": name, "x": rounded(x), "y": rounded(y), "label": label })
}

fn map(spec: &Spec, graph: &[Vec<Influence>], positions: &[Point], roads: &[Vec<Point>]) -> Value {
    let least = |axis: usize, sign: f32| {
        positions.iter().map(|point| sign * point[axis]).fold(f32::MAX, f32::min)
    };
    let (low, span) = (
        [0, 1].map(|axis| least(axis, 1.0)),
        [0, 1].map(|axis| -least(axis, -1.0) - least(axis, 1.0)),
    );
    let distance = |a: &Point, b: &Point| (a[0] - b[0]).hypot(a[1] - b[1]);
    let distances = positions.iter().flat_map(|a| positions.iter().map(move |b| distance(a, b)));
    let spacing = distances.filter(|&distance| distance > 0.0).reduce(f32::min).unwrap_or(1.0);
    // Some of the roads around the agents are shown too.
    let around =
        if roads.is_empty() { spacing } else { (0.4 * span[0].max(span[1])).max(ROADS_AROUND) };
    let scale = SIZE / (span[0].max(span[1]) + around);
    let margins = [SIZE / scale - span[0], around];
    let margins = if roads.is_empty() { [around; 2] } else { margins };
    let place =
        |point: &Point| [0, 1].map(|axis| (point[axis] - low[axis] + margins[axis] / 2.0) * scale);
    let (centres, radius): (Vec<Point>, _) = (
        positions.iter().map(place).collect(),
        (0.16 * spacing * scale).clamp(if roads.is_empty() { 2.0 } else { 6.0 }, 46.0),
    );
    // A name fits in a large node, and otherwise shows when the pointer rests on it.
    let label =
        json!((radius > 18.0).then(
            || json!({ "anchor": "middle", "x": 0, "turn": 0, "size": rounded(radius / 3.0) })
        ));
    let nodes = spec
        .agents
        .iter()
        .zip(&centres)
        .map(|(agent, &centre)| node(&agent.name, centre, label.clone()));
    let (height, arrows) =
        (rounded((span[1] + around) * scale), arrows(spec, graph, &centres, radius, 0.0));
    let is_seen = |road: &&Vec<Point>| {
        road.iter().any(|point| place(point).iter().all(|own| (-SIZE..2.0 * SIZE).contains(own)))
    };
    let line = |road: &Vec<Point>| {
        let points: Vec<String> =
            road.iter().map(place).map(|[x, y]| format!("{} {}", rounded(x), rounded(y))).collect();
        format!("M{}", points.join("L"))
    };
    let (nodes, roads): (Vec<_>, String) =
        (nodes.collect(), roads.iter().filter(is_seen).map(line).collect());
    json!({ "height": height, "radius": rounded(radius), "nodes": nodes, "arrows": arrows, "roads": roads })
}

fn circle(spec: &Spec, graph: &[Vec<Influence>]) -> Value {
    let (count, reach) = (graph.len() as f32, SIZE / 2.0 - 100.0);
    let angle = |agent: usize| TAU * (agent as f32 / count - 0.5);
    let centre = |agent: usize| {
        [angle(agent).cos(), angle(agent).sin()].map(|part| SIZE / 2.0 + reach * part)
    };
    let (centres, radius): (Vec<Point>, _) =
        ((0..graph.len()).map(centre).collect(), (1.4 * reach / count).min(12.0));
    let nodes = spec.agents.iter().enumerate().map(|(agent, own)| {
        // Names point outwards, and are never upside down.
        let (anchor, side, flip) = if angle(agent).cos() < 0.0 { ("end", -1.0, 180.0) } else { ("start", 1.0, 0.0) };
        let turn = rounded(angle(agent).to_degrees() + flip);
        let label = json!({ "anchor": anchor, "x": rounded(side * (radius + 4.0)), "turn": turn, "size": 13 });
        node(&own.name, centres[agent], label)
    });
    let arrows = arrows(spec, graph, &centres, radius, 0.6);
    json!({ "height": SIZE, "radius": rounded(radius), "nodes": nodes.collect::<Vec<_>>(), "arrows": arrows })
}

/// Causes run down and their targets across. A cell stands for one or more agents each way.
fn matrix(spec: &Spec, graph: &[Vec<Influence>]) -> Value {
    let agents_per_cell = graph.len().div_ceil(MAX_CELLS);
    let mut cells = BTreeMap::<(usize, usize), f32>::new();
    for (from, to, strength) in strengths(graph) {
        *cells.entry((from / agents_per_cell, to / agents_per_cell)).or_default() += strength;
    }
    let darkest = cells.values().copied().fold(f32::MIN_POSITIVE, f32::max);
    let cell = |(&(row, column), sum): (&(usize, usize), &f32)| {
        (row, column, rounded(0.25 + 0.75 * sum / darkest))
    };
    json!({
        "height": SIZE,
        "matrix": {
            "side": graph.len().div_ceil(agents_per_cell),
            "cells": cells.iter().map(cell).collect::<Vec<_>>(),
            "first": spec.agents[0].name,
            "last": spec.agents[graph.len() - 1].name,
        },
    })
}

/// An edge reads as the first of the `captions`, an agent, the second, and another agent.
pub(super) fn svg(plan: &Plan, graph: &[Vec<Influence>], captions: [&str; 2]) -> Result<String> {
    let (spec, roads) = (plan.spec(), &plan.topology.background().roads);
    let positions: Option<Vec<Point>> = spec.agents.iter().map(|agent| agent.position).collect();
    let is_sparse = graph.iter().map(Vec::len).sum::<usize>() <= MAX_ARROWS;
    let mut picture = match positions {
        Some(positions) if is_sparse && graph.len() <= MAX_ON_MAP => {
            map(spec, graph, &positions, roads)
        }
        _ if is_sparse && graph.len() <= MAX_ON_CIRCLE => circle(spec, graph),
        _ => matrix(spec, graph),
    };
    picture["captions"] = json!(captions);
    render(include_str!("influence.svg"), &picture)
}
