//! The moments of a pack of logistic or Poisson groups on one grid, in single precision.
//!
//! On a product grid, a row's exp(η) is a product of one factor for each axis. So a node costs a
//! row one or two multiplications, and no exponential. The nodes along the first axis make a *line*,
//! and the lines along the second a *plane*.

use super::MAX_TERMS;
use super::floats::Floats;
use super::pack::{self, Matrix, Pack, Placement, ZEROS};
use crate::models::glm::family::Kind;
use crate::models::glm::shape::Shape;
use crate::numeric::elementary::select;
use crate::numeric::hermite;
use crate::numeric::lanes::{LANES, Lanes};
use crate::posterior::integration::grid_radius;

/// The most that a row's η may move across the grid, for its exponential to stay in range.
const LONGEST_MOVE: f64 = 75.0;

/// Buffers that are used for pack after pack.
#[derive(Default)]
pub struct Grid {
    nodes: Vec<Floats>,
    /// The log of each node's weight over the Normal density there.
    log_weights: Vec<Floats>,
    /// For each axis, node and row, what the node multiplies the row's exponential by. Those of the
    /// first axis go instead by tile of nodes, row, and node.
    factors: Vec<Floats>,
    /// Each row's exponential at the centre, as it enters the likelihood.
    scales: Vec<Floats>,
    /// For a logistic row, one less its scale.
    complements: Vec<Floats>,
    /// The scales on the present plane.
    in_plane: Vec<Floats>,
    /// For a logistic group, the factors of a node's weight that do not come from its rows: by its
    /// places on the first two axes, and by its place on the first for the present plane.
    by_pair: Vec<Floats>,
    by_node: Vec<Floats>,
    /// The weight at each node of each axis.
    masses: Vec<Floats>,
    /// As [`hermite::highest`] gives them.
    highest: Vec<[f64; 2]>,
}

/// The part of the log density that is quadratic in the standard coordinates z.
struct Quadratic {
    constant: Floats,
    linear: [Floats; MAX_TERMS],
    /// The coefficient of each product of two.
    products: [[Floats; MAX_TERMS]; MAX_TERMS],
}

/// Weighted sums over the grid.
struct Sums {
    total: Floats,
    /// Of each coordinate.
    firsts: [Floats; MAX_TERMS],
    /// Of each product of two.
    seconds: [[Floats; MAX_TERMS]; MAX_TERMS],
    /// Of the third and fourth powers of each coefficient, in its sds from the centre.
    higher: [[Floats; 2]; MAX_TERMS],
}

/// The sums of the third and fourth powers of `shift` + `scale` z, from those of the powers of z.
#[inline(always)]
fn shifted([s0, s1, s2, s3, s4]: [Floats; 5], shift: Floats, scale: Floats) -> [Floats; 2] {
    let square = scale * scale;
    let mut sums = [s0, s1 * scale, s2 * square, s3 * square * scale, s4 * square * square];
    for round in 0..4 {
        for power in (round + 1..5).rev() {
            sums[power] = shift.mul_add(sums[power - 1], sums[power]);
        }
    }
    [sums[3], sums[4]]
}

/// Adds `weight` times each power of `z` to `sums`.
#[inline(always)]
fn add_powers(sums: &mut [Floats; 5], weight: Floats, z: Floats) {
    let square = z * z;
    let second = weight * square;
    sums[0] += weight;
    sums[1] = weight.mul_add(z, sums[1]);
    sums[2] += second;
    sums[3] = second.mul_add(z, sums[3]);
    sums[4] = second.mul_add(square, sums[4]);
}

impl Grid {
    /// Each coefficient's shape in each lane, on the grid of this `order` at `placement`, which is
    /// then moved to the mean and covariance that were found. Also each lane's roughness.
    #[inline(always)]
    pub fn run(
        &mut self,
        pack: &mut Pack,
        placement: &mut Placement,
        order: usize,
    ) -> ([[Shape; MAX_TERMS]; LANES], Lanes) {
        let p = pack.p;
        let tile = [8, 7, 5].into_iter().find(|tile| order.is_multiple_of(*tile)).unwrap_or(4);
        let (quadratic, validity) = self.prepare(pack, placement, order, tile);
        let (mut sds, mut units) = (ZEROS, [ZEROS; MAX_TERMS]);
        for (i, row) in placement.root[..p].iter().enumerate() {
            sds[i] = Lanes::dot(&row[i..p], &row[i..]).sqrt();
            Lanes::add_scaled(&mut units[i][i..p], Lanes::ONE / sds[i], &row[i..]);
        }
        let sums = match (pack.family.kind() == Kind::Logit, tile) {
            (true, 8) => self.sums::<true, 8>(p, &quadratic, &units),
            (true, 7) => self.sums::<true, 7>(p, &quadratic, &units),
            (true, 5) => self.sums::<true, 5>(p, &quadratic, &units),
            (true, _) => self.sums::<true, 4>(p, &quadratic, &units),
            (false, 8) => self.sums::<false, 8>(p, &quadratic, &units),
            (false, 7) => self.sums::<false, 7>(p, &quadratic, &units),
            (false, 5) => self.sums::<false, 5>(p, &quadratic, &units),
            (false, _) => self.sums::<false, 4>(p, &quadratic, &units),
        };

        let scale = validity / sums.total.widened();
        let (mut mean, mut covariance) = (ZEROS, [ZEROS; MAX_TERMS]);
        for i in (0..p).rev() {
            mean[i] = scale * sums.firsts[i].widened();
            for j in i..p {
                covariance[i][j] = scale * sums.seconds[i][j].widened() - mean[i] * mean[j];
            }
        }
        let root = pack::mirrored(p, &pack::cholesky(p, pack::mirrored(p, &covariance)));
        let (firsts, spreads) = (pack::apply(p, &units, &mean), pack::times(p, &units, &root));
        let mut shapes = [[Shape::default(); MAX_TERMS]; LANES];
        for i in 0..p {
            let second = Lanes::dot(&spreads[i][i..p], &spreads[i][i..]) + firsts[i] * firsts[i];
            let powers = [
                firsts[i],
                second,
                scale * sums.higher[i][0].widened(),
                scale * sums.higher[i][1].widened(),
            ];
            for (lane, shapes) in shapes.iter_mut().enumerate() {
                shapes[i] = Shape::of_powers(
                    placement.centre[i].0[lane],
                    sds[i].0[lane],
                    powers.map(|own| own.0[lane]),
                );
            }
            placement.centre[i].add_product(&sds[i], &firsts[i]);
        }
        placement.root = pack::times(p, &placement.root, &root);
        (shapes, scale * self.roughness())
    }

    /// The most that the weights have of the highest polynomials that any axis can tell.
    #[inline(always)]
    fn roughness(&self) -> Lanes {
        let mut most: Lanes = Lanes::ZERO;
        for masses in self.masses.chunks_exact(self.nodes.len()) {
            let mut shares: [Lanes; 2] = [Lanes::ZERO; 2];
            for (mass, highest) in masses.iter().zip(&self.highest) {
                shares[0].add_times(highest[0], &mass.widened());
                shares[1].add_times(highest[1], &mass.widened());
            }
            let own = Lanes::dot(&shares, &shares);
            most = Lanes::from_fn(|lane| own.0[lane].max(most.0[lane]));
        }
        most.sqrt()
    }

    /// Fills the buffers. The second result is one, or NaN in a lane whose rows are out of range.
    #[inline(always)]
    fn prepare(
        &mut self,
        pack: &mut Pack,
        placement: &Placement,
        order: usize,
        tile: usize,
    ) -> (Quadratic, Lanes) {
        let (p, rows, rule) = (pack.p, pack.responses.len(), hermite::rule(order));
        if self.nodes.len() != order {
            self.highest = hermite::highest(order);
            self.by_pair.resize(order * order, Floats::ZERO);
            self.by_node.resize(order, Floats::ZERO);
            self.nodes = rule.nodes.iter().map(|&node| Floats::splat(node as f32)).collect();
            let log_weight = |(node, weight): (&f64, &f64)| {
                Floats::splat((weight.ln() + 0.5 * node * node) as f32)
            };
            self.log_weights = rule.nodes.iter().zip(&rule.weights).map(log_weight).collect();
        }
        self.masses.clear();
        self.masses.resize(p * order, Floats::ZERO);
        self.factors.resize(p * order * rows, Floats::ZERO);
        for buffer in [&mut self.scales, &mut self.complements, &mut self.in_plane] {
            buffer.resize(rows, Floats::ZERO);
        }

        pack.differentiate(&placement.centre, false);
        let prior = pack::times(p, &pack.prior_root, &placement.root);
        let mut falls = pack::apply_transposed(p, &prior, &pack.prior_gaps(&placement.centre));
        let (mut constant, mut validity) = (Lanes::ZERO, Lanes::ONE);
        for (row, terms) in pack.terms.chunks_exact(p).enumerate() {
            let [slope, curvature, _] = pack.derivatives[row];
            let loadings = pack::apply_transposed(p, &placement.root, terms);
            let mut sign: Lanes = Lanes::ONE;
            if pack.family.kind() == Kind::Logit {
                // The likelihood is over 1 - q + q exp(±δ), where q is the chance of the other outcome.
                sign = Lanes::ONE - Lanes::splat(2.0) * Lanes(pack.responses[row]);
                let other: Lanes = Lanes::from_fn(|lane| slope.0[lane].abs());
                self.scales[row] = Floats::narrowed(other);
                self.complements[row] = Floats::narrowed(Lanes::from_fn(|lane| {
                    select(
                        other.0[lane] > 0.5,
                        curvature.0[lane] / other.0[lane],
                        1.0 - other.0[lane],
                    )
                }));
            } else {
                // The log-likelihood is y δ - μ (exp(δ) - 1).
                self.scales[row] = Floats::narrowed(curvature);
                constant += curvature;
                Lanes::add_scaled(&mut falls[..p], Lanes::ZERO - (slope + curvature), &loadings);
            }
            let mut reach: Lanes = Lanes::ZERO;
            for (axis, &loading) in loadings[..p].iter().enumerate() {
                reach += Lanes::from_fn(|lane| loading.0[lane].abs() * rule.nodes[order - 1]);
                let loading = Floats::narrowed(sign * loading);
                let (step, stride) = if axis == 0 { (1, tile) } else { (rows, 1) };
                for (index, nodes) in self.nodes.chunks_exact(tile).enumerate() {
                    let start = (axis * order + index * tile) * rows + row * stride;
                    for (place, &node) in nodes.iter().enumerate() {
                        self.factors[start + place * step] = (loading * node).exp::<6>();
                    }
                }
            }
            validity = Lanes::from_fn(|lane| {
                select(reach.0[lane] < LONGEST_MOVE, validity.0[lane], f64::NAN)
            });
        }

        let mut quadratic = Quadratic {
            constant: Floats::narrowed(constant),
            linear: [Floats::ZERO; MAX_TERMS],
            products: [[Floats::ZERO; MAX_TERMS]; MAX_TERMS],
        };
        for (i, row) in pack::gram(p, &prior)[..p].iter().enumerate() {
            quadratic.linear[i] = Floats::narrowed(Lanes::ZERO - falls[i]);
            for (j, &entry) in row.iter().enumerate().take(p).skip(i) {
                quadratic.products[i][j] =
                    Floats::narrowed(entry * Lanes::splat(if i == j { -0.5 } else { -1.0 }));
            }
        }
        if pack.family.kind() == Kind::Logit {
            let [bend, cross, ..] = quadratic.products[0];
            for (by_pair, &across) in self.by_pair.chunks_exact_mut(order).zip(&self.nodes) {
                for ((factor, &z), &log_weight) in
                    by_pair.iter_mut().zip(&self.nodes).zip(&self.log_weights)
                {
                    *factor = bend.mul_add(z, cross * across).mul_add(z, log_weight).exp_or_zero();
                }
            }
            let reach =
                Lanes::dot(&falls[..p], &falls).sqrt() * Lanes::splat(2.0 * rule.nodes[order - 1]);
            validity = Lanes::from_fn(|lane| {
                select(reach.0[lane] < LONGEST_MOVE, validity.0[lane], f64::NAN)
            });
        }
        (quadratic, validity)
    }

    /// `units` has each coefficient's loadings on z, scaled to length one.
    #[inline(never)]
    fn sums<const IS_LOGIT: bool, const TILE: usize>(
        &mut self,
        p: usize,
        quadratic: &Quadratic,
        units: &Matrix,
    ) -> Sums {
        let units = units.map(|row| row.map(Floats::narrowed));
        let (order, rows) = (self.nodes.len(), self.scales.len());
        let radius = grid_radius(order) as f32;
        let zeros = [Floats::ZERO; MAX_TERMS];
        let mut sums = Sums {
            total: Floats::ZERO,
            firsts: zeros,
            seconds: [zeros; MAX_TERMS],
            higher: [[Floats::ZERO; 2]; MAX_TERMS],
        };
        crate::runtime::simd::dispatch(
            #[inline(always)]
            || {
                for plane in 0..order.pow(p as u32 - 2) {
                    let (mut z, mut indices, mut rest) = (zeros, [0; MAX_TERMS], plane);
                    let mut room = radius * radius;
                    for axis in 2..p {
                        (indices[axis], rest) = (rest % order, rest / order);
                        z[axis] = self.nodes[indices[axis]];
                        room -= z[axis].0[0] * z[axis].0[0];
                    }
                    if room < 0.0 {
                        continue;
                    }
                    // With z fixed on the later axes, these are the linear terms and the shifts.
                    let (mut constant, mut linear, mut shifts) =
                        (quadratic.constant, quadratic.linear, zeros);
                    self.in_plane.copy_from_slice(&self.scales);
                    for axis in (2..p).rev() {
                        for i in 0..=axis {
                            linear[i] = quadratic.products[i][axis].mul_add(z[axis], linear[i]);
                            shifts[i] = units[i][axis].mul_add(z[axis], shifts[i]);
                        }
                        constant += linear[axis].mul_add(z[axis], self.log_weights[indices[axis]]);
                        let factors = &self.factors[(axis * order + indices[axis]) * rows..];
                        self.in_plane
                            .iter_mut()
                            .zip(factors)
                            .for_each(|(scale, &factor)| *scale = *scale * factor);
                    }

                    if IS_LOGIT {
                        for (factor, &z) in self.by_node.iter_mut().zip(&self.nodes) {
                            *factor = (linear[0] * z).exp_or_zero();
                        }
                    }

                    // Sums of the powers of z on the first axis and on the second, and of their product.
                    let (mut along, mut across, mut cross) =
                        ([Floats::ZERO; 3], [Floats::ZERO; 5], Floats::ZERO);
                    for index in 0..order {
                        let node = self.nodes[index];
                        if node.0[0] * node.0[0] > room {
                            continue;
                        }
                        let constant = quadratic.products[1][1]
                            .mul_add(node, linear[1])
                            .mul_add(node, constant + self.log_weights[index]);
                        let slope = quadratic.products[0][1].mul_add(node, linear[0]);
                        let line = self.line::<IS_LOGIT, TILE>(
                            index,
                            [constant, slope, quadratic.products[0][0]],
                        );
                        let [third, fourth] =
                            shifted(line, units[0][1].mul_add(node, shifts[0]), units[0][0]);
                        sums.higher[0][0] += third;
                        sums.higher[0][1] += fourth;
                        self.masses[order + index] += line[0];
                        along[1] += line[1];
                        along[2] += line[2];
                        cross = line[1].mul_add(node, cross);
                        add_powers(&mut across, line[0], node);
                    }
                    for (masses, &index) in
                        self.masses.chunks_exact_mut(order).zip(&indices).skip(2)
                    {
                        masses[index] += across[0];
                    }
                    sums.add_plane(p, &z, &shifts, along, across);
                    sums.seconds[0][1] += cross;
                    let [third, fourth] = shifted(across, shifts[1], units[1][1]);
                    sums.higher[1][0] += third;
                    sums.higher[1][1] += fourth;
                }
            },
        );
        sums
    }

    /// The weighted sums of the powers of z along one line of the present plane, on which the log
    /// density has these coefficients beside the rows' exponentials.
    #[inline(always)]
    fn line<const IS_LOGIT: bool, const TILE: usize>(
        &mut self,
        index: usize,
        [constant, slope, bend]: [Floats; 3],
    ) -> [Floats; 5] {
        let (order, rows) = (self.nodes.len(), self.scales.len());
        let across = &self.factors[(order + index) * rows..][..rows];
        let (mut sums, of_line) = ([Floats::ZERO; 5], constant.exp_or_zero());
        let tiles =
            self.nodes.as_chunks::<TILE>().0.iter().zip(self.log_weights.as_chunks::<TILE>().0);
        for (tile, (nodes, log_weights)) in tiles.enumerate() {
            let along = self.factors[tile * TILE * rows..][..TILE * rows].as_chunks::<TILE>().0;
            let mut totals = [if IS_LOGIT { Floats::ONE } else { Floats::ZERO }; TILE];
            for (((&scale, &across), along), &complement) in
                self.in_plane.iter().zip(across).zip(along).zip(&self.complements)
            {
                let scale = scale * across;
                for node in 0..TILE {
                    totals[node] = if IS_LOGIT {
                        totals[node] * scale.mul_add(along[node], complement)
                    } else {
                        scale.mul_add(along[node], totals[node])
                    };
                }
            }
            let by_pair = &self.by_pair[index * order + tile * TILE..][..TILE];
            let (by_node, masses) =
                (&self.by_node[tile * TILE..][..TILE], &mut self.masses[tile * TILE..][..TILE]);
            for node in 0..TILE {
                let z = nodes[node];
                let weight = if IS_LOGIT {
                    // A product that underflows did so on its way, far out where nothing counts.
                    (of_line * by_pair[node] * by_node[node] / totals[node])
                        .if_above(totals[node], 1e-30)
                } else {
                    (bend.mul_add(z, slope).mul_add(z, constant + log_weights[node]) - totals[node])
                        .exp_or_zero()
                };
                masses[node] += weight;
                add_powers(&mut sums, weight, z);
            }
        }
        sums
    }
}

impl Sums {
    /// Adds what a plane at `z` gives the first two moments, and the higher ones of the later terms.
    #[inline(always)]
    fn add_plane(
        &mut self,
        p: usize,
        z: &[Floats; MAX_TERMS],
        shifts: &[Floats; MAX_TERMS],
        along: [Floats; 3],
        across: [Floats; 5],
    ) {
        let total = across[0];
        self.total += total;
        self.seconds[0][0] += along[2];
        self.seconds[1][1] += across[2];
        for i in 0..p {
            let first = if i == 0 {
                along[1]
            } else if i == 1 {
                across[1]
            } else {
                total * z[i]
            };
            self.firsts[i] += first;
            for (second, &z) in self.seconds[i][..p].iter_mut().zip(&z[..p]).skip(i.max(2)) {
                *second = first.mul_add(z, *second);
            }
        }
        for (higher, &shift) in self.higher[2..p].iter_mut().zip(&shifts[2..]) {
            let third = total * shift * shift * shift;
            higher[0] += third;
            higher[1] = third.mul_add(shift, higher[1]);
        }
    }
}
