//! The pieces of all groups, summed by interval, with each interval linked to the one around it.

use std::iter::successors;
use std::ops::Range;

use super::pieces::{Group, Interval, Piece, Share};
use super::polynomial::{Moments, NODES, ORDER, Polynomial, Window};
use crate::Result;
use crate::runtime::{parallel, simd};

/// An interval with fewer pieces keeps no [`Sums`]: they are as quick to add up when needed.
const FEWEST_SUMMED: usize = 8;

/// One piece, where it is sorted.
pub struct Member<'a> {
    /// Ordered as the start of its interval is.
    start: i64,
    /// Wider intervals first, and on each the pieces with [`Share::Some`].
    order: u32,
    group: u32,
    pub piece: &'a Piece,
}

impl<'a> Member<'a> {
    fn new(group: usize, piece: &'a Piece) -> Self {
        let bits = (piece.interval.start + 0.0).to_bits() as i64;
        let narrowness = 2047 - (piece.interval.width.to_bits() >> 52) as u32;
        let order = 2 * narrowness + u32::from(piece.share != Share::Some);
        Self {
            start: if bits < 0 { bits ^ i64::MAX } else { bits },
            order,
            group: group as u32,
            piece,
        }
    }
}

/// The second to fourth cumulants of an event that has probability `p`.
#[inline(always)]
pub fn higher_cumulants(p: f64) -> [f64; 3] {
    let variance = p * (1.0 - p);
    [variance, variance * (1.0 - 2.0 * p), variance * (1.0 - 6.0 * variance)]
}

/// Totals over the pieces on one interval, of functions of the probability p above each point.
pub struct Sums {
    /// Of [`higher_cumulants`].
    pub cumulants: [Polynomial; 3],
    /// Of p and p², where there is [`Share::Little`].
    pub rarely_above: [Polynomial; 2],
    /// Of 1 - p and its square, where there is [`Share::Most`].
    pub rarely_below: [Polynomial; 2],
    /// How many have [`Share::Most`].
    pub mostly_above: usize,
    /// How many have [`Share::Some`].
    pub contenders: usize,
}

impl Sums {
    #[inline(always)]
    fn new(members: &[Member]) -> Self {
        let nodes = *NODES;
        let mut cumulants = [[0.0; ORDER]; 3];
        let mut rare = [[[0.0; ORDER]; 2]; 2];
        let (mut mostly_above, mut contenders) = (0, 0);
        for Member { piece, .. } in members {
            let mut above = nodes;
            for node in 0..ORDER {
                above[node] = piece.above.at(nodes[node]);
                let [second, third, fourth] = higher_cumulants(above[node]);
                cumulants[0][node] += second;
                cumulants[1][node] += third;
                cumulants[2][node] += fourth;
            }
            if piece.share == Share::Some {
                contenders += 1;
                continue;
            }
            let is_above = piece.share == Share::Most;
            mostly_above += usize::from(is_above);
            let [sums, squares] = &mut rare[usize::from(is_above)];
            for node in 0..ORDER {
                let tail = if is_above { 1.0 - above[node] } else { above[node] };
                sums[node] += tail;
                squares[node] += tail * tail;
            }
        }
        let cumulants = cumulants.each_ref().map(Polynomial::through);
        let [rarely_above, rarely_below] = rare.map(|own| own.each_ref().map(Polynomial::through));
        Self { cumulants, rarely_above, rarely_below, mostly_above, contenders }
    }
}

/// An interval on which some group has a piece.
pub struct Node {
    pub interval: Interval,
    members: Range<usize>,
    /// The narrowest node around it.
    parent: Option<u32>,
    /// The sum of the pieces on this interval and on those around it.
    above: Polynomial,
    pub sums: Option<Box<Sums>>,
}

impl Node {
    fn new(all: &[Member], members: Range<usize>) -> Self {
        let own = &all[members.clone()];
        let mut above = Polynomial::default();
        own.iter().for_each(|member| above += member.piece.above);
        let sums = (own.len() >= FEWEST_SUMMED).then(|| {
            Box::new(simd::dispatch(
                #[inline(always)]
                || Sums::new(own),
            ))
        });
        Self { interval: own[0].piece.interval, members, parent: None, above, sums }
    }

    fn window_in(&self, outer: &Self) -> Window {
        let radius = self.interval.width / outer.interval.width;
        Window { centre: outer.interval.coordinate(self.interval.start) + radius, radius }
    }
}

/// All groups of one ranking.
pub struct Tree<'a> {
    members: Vec<Member<'a>>,
    /// By start, and then from the widest.
    nodes: Vec<Node>,
    /// The start of each node.
    starts: Vec<f64>,
    /// For each node and one past the last, the groups that start with it or a later one.
    starting_from: Vec<u32>,
    /// The total probability, over all groups, in each node.
    moments: Vec<Moments>,
}

/// Where a point lies in a [`Tree`].
#[derive(Clone, Copy)]
pub struct Place {
    pub point: f64,
    /// The narrowest node that holds it.
    node: Option<u32>,
    /// How many groups lie wholly above it.
    pub wholly_above: u32,
}

impl<'a> Tree<'a> {
    pub fn new(groups: &[Group<'a>]) -> Result<Self> {
        let mut members = Vec::with_capacity(groups.iter().map(|group| group.0.len()).sum());
        for (index, group) in groups.iter().enumerate() {
            members.extend(group.0.iter().map(|piece| Member::new(index, piece)));
        }
        members.sort_unstable_by_key(|member| (member.start, member.order));
        let nodes = summed(&members)?;
        let starts: Vec<f64> = nodes.iter().map(|node| node.interval.start).collect();
        let mut starting_from = vec![0; nodes.len() + 1];
        for group in groups {
            starting_from[starts.partition_point(|&start| start < group.start())] += 1;
        }
        for node in (0..nodes.len()).rev() {
            starting_from[node] += starting_from[node + 1];
        }
        let mut tree = Self { members, nodes, starts, starting_from, moments: Vec::new() };
        tree.link();
        Ok(tree)
    }

    /// Gives each node its parent, the probability from the nodes within it, and then that from the
    /// nodes around it.
    fn link(&mut self) {
        let nodes = &mut self.nodes;
        for index in 1..nodes.len() {
            let start = nodes[index].interval.start;
            nodes[index].parent =
                successors(Some(index as u32 - 1), |&own| nodes[own as usize].parent)
                    .find(|&own| nodes[own as usize].interval.end() > start);
        }
        let mut moments = vec![Moments::default(); nodes.len()];
        for (index, node) in nodes.iter().enumerate().rev() {
            if let Some(parent) = node.parent.map(|parent| parent as usize) {
                let mut own = Moments::of_tail(&node.above);
                own += moments[index];
                moments[parent] += own.seen_from_outside(node.window_in(&nodes[parent]));
            }
        }
        for index in 0..nodes.len() {
            if let Some(parent) = nodes[index].parent.map(|parent| &nodes[parent as usize]) {
                let inherited = parent.above.within(nodes[index].window_in(parent));
                nodes[index].above += inherited;
            }
            moments[index] += Moments::of_tail(&nodes[index].above);
        }
        self.moments = moments;
    }

    /// For each of the `groups`, the expected number of others above it.
    pub fn expected_above(&self, groups: &[Group]) -> Vec<f64> {
        // The totals include the group itself, which is above its own copy half the time.
        let beyond = |group: &Group| self.mean_above(self.place(group.end())) - 0.5;
        let mut totals: Vec<f64> = groups.iter().map(beyond).collect();
        for (node, moments) in self.nodes.iter().zip(&self.moments) {
            for member in self.members_of(node) {
                let both_here = moments.mass() - moments.integral(&member.piece.above);
                totals[member.group as usize] += both_here;
            }
        }
        totals
    }

    #[inline]
    pub fn place(&self, point: f64) -> Place {
        let after = self.starts.partition_point(|&start| start <= point);
        let last = (after as u32).checked_sub(1);
        let node = successors(last, |&own| self.nodes[own as usize].parent)
            .find(|&own| self.nodes[own as usize].interval.end() > point);
        Place { point, node, wholly_above: self.starting_from[after] }
    }

    /// The expected number of groups above a `place`.
    #[inline]
    pub fn mean_above(&self, place: Place) -> f64 {
        let node = self.around(place).next();
        let partly = node.map_or(0.0, |own| own.above.at(own.interval.coordinate(place.point)));
        f64::from(place.wholly_above) + partly
    }

    /// The nodes that hold a `place`, from the narrowest.
    pub fn around(&self, place: Place) -> impl Iterator<Item = &Node> {
        let node = |index: u32| &self.nodes[index as usize];
        successors(place.node.map(node), move |own| own.parent.map(node))
    }

    /// The pieces on a node's own interval, with the contenders first.
    pub fn members_of(&self, node: &Node) -> &[Member<'a>] {
        &self.members[node.members.clone()]
    }
}

/// A node for each interval of the sorted `members`, with the sums of its own pieces.
fn summed(members: &[Member]) -> Result<Vec<Node>> {
    let mut tasks: Vec<Vec<Range<usize>>> = Vec::new();
    let mut start = 0;
    for own in members.chunk_by(|a, b| a.start == b.start && a.order / 2 == b.order / 2) {
        let range = start..start + own.len();
        start = range.end;
        match tasks.last_mut() {
            Some(task) if range.start - task[0].start < parallel::grain(30) => task.push(range),
            _ => tasks.push(vec![range]),
        }
    }
    let nodes = parallel::map(tasks, |ranges| {
        Ok(ranges.into_iter().map(|range| Node::new(members, range)).collect::<Vec<_>>())
    })?;
    Ok(nodes.into_iter().flatten().collect())
}
