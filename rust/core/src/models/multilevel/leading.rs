//! Eliminates the large groupings, the chain and then the head, which is the dear part of a solution.

use faer::Mat;

use super::dense::{self, Four, LANES, Packed};
use super::elimination::{LevelPrior, add_dense_priors, eliminate_chain, factor_rows, load_rows};
use super::equations::Equations;
use crate::Result;
use crate::numeric::lanes::Lanes;
use crate::runtime::parallel;

/// What is left among the small groupings, the latent variables and the response.
#[derive(Clone)]
pub struct Tail {
    /// Without the prior of those groupings.
    pub matrix: Packed,
    /// Of the precision of the effects eliminated, over that of their prior.
    pub log_determinant: Four,
}

/// The posterior of the large groupings' effects given the tail, at four values of their spreads.
pub struct Leading {
    /// That of each level of the first stage.
    precision: Vec<Four>,
    /// As in [`Reduced`](super::elimination::Reduced).
    upper_rows: Vec<Vec<Four>>,
    /// Of the head, relative to sigma².
    pub covariance: Packed,
    /// For each variable of the head, how far its mean falls with each of the tail.
    pub slopes: Vec<Four>,
    pub tail: Tail,
}

/// One lane's dense variables, once the head is eliminated.
struct Lane {
    tail: Mat<f64>,
    log_determinant: f64,
    /// The head's covariance and slopes, if they are wanted.
    head: Option<(Mat<f64>, Mat<f64>)>,
}

impl Leading {
    /// At up to four `points`. Unless it `is_whole`, only the tail is worked out.
    pub fn new(
        equations: Equations,
        points: &[&[f64]],
        priors: &[LevelPrior],
        is_whole: bool,
    ) -> Result<Self> {
        let plan = equations.plan;
        let reduced = eliminate_chain(plan, equations.system, priors, is_whole)?;
        let (mut front, mut log_determinant) = (reduced.front, reduced.log_determinant);
        let (head, size) = (plan.head.len(), plan.tail());
        let precision =
            if is_whole { priors[plan.stages[0].grouping].precision.clone() } else { Vec::new() };
        let (upper_rows, mut covariance, mut slopes) =
            (reduced.upper_rows, Packed::zeros(0), Vec::new());
        if head == 0 {
            let matrix = if size == front.size { front } else { front.corner(size) };
            return Ok(Self {
                precision,
                upper_rows,
                covariance,
                slopes,
                tail: Tail { matrix, log_determinant },
            });
        }

        log_determinant += add_dense_priors(
            plan,
            equations.levels,
            priors,
            |own| plan.is_leading(own),
            &mut front,
        );
        let lanes = parallel::map((0..points.len()).collect(), |lane| {
            let mut matrix = front.lane(lane, plan.dense());
            let log_determinant = dense::eliminate(&mut matrix, head)?;
            let tail = matrix.submatrix(head, head, size, size).to_owned();
            if !is_whole {
                return Ok(Lane { tail, log_determinant, head: None });
            }
            let slopes = dense::regression(&matrix, head);
            dense::invert(&mut matrix, head)?;
            Ok(Lane { tail, log_determinant, head: Some((matrix, slopes)) })
        })?;
        drop(front);
        log_determinant
            .0
            .iter_mut()
            .zip(&lanes)
            .for_each(|(total, own)| *total += own.log_determinant);
        let heads: Vec<_> = lanes.iter().filter_map(|own| own.head.as_ref()).collect();
        if heads.len() == LANES {
            covariance = Packed::of_lanes(
                &heads.iter().map(|own| own.0.submatrix(0, 0, head, head)).collect::<Vec<_>>(),
            );
            let slope = |index: usize| {
                Lanes(std::array::from_fn(|lane| heads[lane].1[(index / size, index % size)]))
            };
            slopes = (0..head * size).map(slope).collect();
        }
        let matrix =
            Packed::of_lanes(&lanes.iter().map(|own| own.tail.as_ref()).collect::<Vec<_>>());
        Ok(Self {
            precision,
            upper_rows,
            covariance,
            slopes,
            tail: Tail { matrix, log_determinant },
        })
    }

    /// The [factored](factor_rows) rows of a position, which has `k` effects. Those of the first
    /// stage are too many to keep, and are worked out in `scratch`.
    #[inline(always)]
    pub fn rows<'a>(
        &'a self,
        equations: &Equations,
        k: usize,
        stage: usize,
        position: usize,
        scratch: &'a mut Vec<Four>,
    ) -> &'a [Four] {
        let range = equations.plan.stages[stage].rows(position);
        if stage > 0 {
            return &self.upper_rows[stage - 1][range];
        }
        scratch.resize(range.len(), Four::ZERO);
        load_rows(k, &equations.system.stages[0][range], &self.precision, scratch);
        factor_rows(k, scratch);
        scratch
    }
}
