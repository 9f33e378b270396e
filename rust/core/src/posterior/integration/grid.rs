//! Product grids of Gauss-Hermite nodes, without their farthest corners.

use std::collections::BTreeMap;
use std::sync::{Arc, RwLock};

use super::{Batch, POINTS};
use crate::numeric::elementary::LN_ROOT_TAU;
use crate::numeric::{hermite, squares};

/// How far from the centre the nodes of a grid of this `order` are kept, on all axes but the first.
pub fn grid_radius(order: usize) -> f64 {
    (1.33 * hermite::rule(order).nodes[order - 1]).max(5.0)
}

/// For each batch of nodes, its standard coordinates, the log of its weight over the Normal density,
/// and the two [`hermite::highest`] polynomials on each axis.
/// The last batch is filled with nodes of no weight.
pub(super) fn nodes(dimensions: usize, order: usize) -> Arc<[Batch]> {
    type Grids = BTreeMap<(usize, usize), Arc<[Batch]>>;
    // Nothing waits for the lock, which a forked child could inherit from a thread that it lacks.
    static KEPT: RwLock<Grids> = RwLock::new(BTreeMap::new());
    if let Some(found) =
        KEPT.try_read().ok().and_then(|kept| kept.get(&(dimensions, order)).cloned())
    {
        return found;
    }
    let (rule, radius) = (hermite::rule(order), grid_radius(order));
    let highest = hermite::highest(order);
    let node = |number: usize| {
        let indices = (0..dimensions as u32).map(|axis| number / order.pow(axis) % order);
        let mut node: Vec<f64> = indices.clone().map(|index| rule.nodes[index]).collect();
        let log_weight: f64 =
            indices.clone().map(|index| rule.weights[index].ln() + LN_ROOT_TAU).sum();
        let is_kept = squares(&node[1..]) <= radius * radius;
        node.push(log_weight + 0.5 * squares(&node));
        node.extend(indices.flat_map(|index| highest[index]));
        is_kept.then_some(node)
    };
    let all: Vec<Vec<f64>> = (0..order.pow(dimensions as u32)).filter_map(node).collect();
    let batch = |nodes: &[Vec<f64>], axis: usize| {
        let filler = if axis == dimensions { f64::NEG_INFINITY } else { 0.0 };
        Batch::from_fn(|lane| nodes.get(lane).map_or(filler, |node| node[axis]))
    };
    let made: Arc<[Batch]> = all
        .chunks(POINTS)
        .flat_map(|nodes| (0..=3 * dimensions).map(move |axis| batch(nodes, axis)))
        .collect();
    if let Ok(mut kept) = KEPT.try_write() {
        kept.insert((dimensions, order), made.clone());
    }
    made
}
