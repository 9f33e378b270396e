//! Solves one group, by the cheapest method that can vouch for itself.

use super::density::{Coordinates, Density, Warp};
use super::expansion::Expansion;
use super::family::Dispersion;
use super::grid::Ladder;
use super::profile::Profile;
use super::shape::Shape;
use super::{Failure, Problem};
use crate::dist::Tabulated;
use crate::numeric::length;
use crate::posterior::Status;
use crate::posterior::integration::{
    Batch, Cloud, Ellipsoid, Estimate, Moments, ORDINARY_REACH, limits, worst,
};

/// The most skewness, and excess kurtosis, that a mixture over φ may give a coefficient.
const MILD: f64 = 0.3;

/// The floats that the brief of a group of `p` terms takes, roughly.
pub fn floats(p: usize) -> usize {
    40 + 3 * p * p + Tabulated::COUNT * p
}

/// What is kept of every group's posterior.
pub struct Brief {
    /// The mean and covariance of the coefficients, and perhaps of ln φ after them.
    pub ellipsoid: Ellipsoid,
    /// How it was solved.
    pub method: Method,
    /// Present if φ is unknown.
    pub noise: Option<Box<Noise>>,
}

/// How a group was solved, with what gives its coefficients' marginals.
pub enum Method {
    /// By the series about the mode.
    Series(Box<Series>),
    /// On grids.
    Grid {
        /// That of each coefficient.
        shapes: Box<[Shape]>,
        /// The place among the orders of the grid that gave them.
        rung: usize,
    },
    /// By weighted points, which gave each coefficient these quantiles.
    Points(Box<[[f64; Tabulated::COUNT]]>),
}

/// The posterior of φ.
pub struct Noise {
    /// Its mean.
    pub mean: f64,
    /// Its sd, which may be infinite.
    pub sd: f64,
    /// The distribution of its log.
    pub log: Tabulated,
}

/// The series at one value of φ.
pub struct Part {
    /// The probability that it stands for.
    pub weight: f64,
    /// That value.
    pub dispersion: Dispersion,
    /// The series.
    pub expansion: Expansion,
}

/// A mixture over φ of series about the mode.
pub struct Series {
    /// The heaviest comes first.
    pub parts: Vec<Part>,
    /// The log of the integral of [`Density`], if the series is good enough for that too.
    pub log_integral: Option<f64>,
}

impl Series {
    /// That of a combination, to whose mean and sd in each part `moments` gives access.
    pub fn shape(&self, moments: impl Fn(&Ellipsoid) -> (f64, f64), skew: f64) -> Shape {
        let part = |part: &Part| {
            let (mean, sd) = moments(&part.expansion.ellipsoid);
            (part.weight, mean, sd)
        };
        Shape::of_mixture(&self.parts.iter().map(part).collect::<Vec<_>>(), skew)
    }

    /// That of a coefficient.
    pub fn shape_of_term(&self, term: usize) -> Shape {
        let moments = |own: &Ellipsoid| (own.centre[term], length(own.root.row(term)));
        self.shape(moments, self.parts[0].expansion.skews[term])
    }
}

/// A cloud, with the coordinates of the density that it is from.
#[derive(Clone)]
pub struct Points {
    /// Those of the density.
    pub coordinates: Coordinates,
    /// It holds β, and then ln φ if that is unknown.
    pub cloud: Cloud,
}

/// What every method starts from.
pub enum Start {
    /// With φ known.
    Known(Dispersion, Expansion),
    /// With φ unknown.
    Unknown(Profile),
}

fn sure_log_integral(log_integral: f64, expansion: &Expansion) -> Option<f64> {
    (expansion.log_integral_error <= limits::ENOUGH * limits::LOG_EVIDENCE).then_some(log_integral)
}

impl Problem<'_> {
    /// The brief from the series, or else from grids or points, with the points if it took any.
    /// Once the series has failed, `is_put_off` may stop it.
    pub fn solve_unless(
        &self,
        is_put_off: impl FnOnce() -> bool,
    ) -> Result<Option<(Brief, Option<Points>)>, Failure> {
        let start = self.start()?;
        let mut brief = self.by_series(&start);
        if brief.is_none() && is_put_off() {
            return Ok(None);
        }
        if let (None, Start::Known(_, expansion)) = (&brief, &start) {
            brief = self.by_grids(&expansion.ellipsoid);
        }
        if let Some(brief) = brief {
            return Ok(Some((brief, None)));
        }
        let (brief, points) = self.by_points(&start).ok_or(Status::NotConverged)?;
        Ok(Some((brief, Some(points))))
    }

    /// The mode, or the modes along φ.
    pub fn start(&self) -> Result<Start, Failure> {
        if let Some(column) = self.rows.first_not_finite() {
            return Err(Status::NotFinite(column).into());
        }
        let Some(known) = self.dispersion.map(Dispersion::new) else {
            return self.profile().map(Start::Unknown);
        };
        let expansion = self.mode(known, None).and_then(|mode| self.expansion(mode, known));
        Ok(Start::Known(known, expansion.ok_or(Status::NotConverged)?))
    }

    /// The brief, if the series is accurate.
    pub fn by_series(&self, start: &Start) -> Option<Brief> {
        match start {
            Start::Known(dispersion, expansion) => expansion.is_accurate.then(|| {
                let log_integral = sure_log_integral(expansion.log_integral, expansion);
                let parts = vec![Part {
                    weight: 1.0,
                    dispersion: *dispersion,
                    expansion: expansion.clone(),
                }];
                let method = Method::Series(Box::new(Series { parts, log_integral }));
                Brief { ellipsoid: expansion.ellipsoid.clone(), method, noise: None }
            }),
            Start::Unknown(profile) => self.by_mixture(profile.clone()),
        }
    }

    /// The same with φ unknown: the series must be accurate at every φ that matters.
    fn by_mixture(&self, mut profile: Profile) -> Option<Brief> {
        let weights = profile.weights();
        let mut order: Vec<usize> =
            (0..weights.len()).filter(|&knot| weights[knot] > 0.0).collect();
        order.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
        let mut parts: Vec<Part> = Vec::new();
        let mut corrections = vec![None; weights.len()];
        for knot in order {
            let own = &profile.knots[knot];
            let dispersion = Dispersion::from_log(own.log);
            let expansion = self.expansion(own.mode.clone(), dispersion)?;
            if !expansion.is_accurate && weights[knot] > 1e-4 {
                return None;
            }
            corrections[knot] = Some(expansion.log_integral - own.mode.log_integral)
                .filter(|_| expansion.is_accurate);
            parts.push(Part { weight: weights[knot], dispersion, expansion });
        }
        // Knots with no correction of their own take that of the one before.
        let mut correction = corrections.iter().flatten().copied().next()?;
        for (knot, own) in profile.knots.iter_mut().zip(corrections) {
            correction = own.unwrap_or(correction);
            knot.value += correction;
        }

        let pieces = profile.pieces();
        let mean = pieces.mean_of(|value| value);
        let sd = pieces.mean_of(|value| (value - mean).powi(2)).sqrt();
        let noise = Noise { mean, sd, log: pieces.tabulated()? };
        let log_integral = sure_log_integral(pieces.log_integral(), &parts[0].expansion);
        let ellipsoids: Vec<_> =
            parts.iter().map(|own| (own.weight, &own.expansion.ellipsoid)).collect();
        let ellipsoid = Ellipsoid::of_mixture(&ellipsoids)?;
        let series = Series { parts, log_integral };
        let is_mild = |term: usize| {
            let shape = series.shape_of_term(term);
            shape.skew.abs() <= MILD && shape.kurtosis <= MILD
        };
        // With few rows, the sd of φ comes from where the series was not looked at.
        (sd < 2.0 * mean && (0..self.rows.terms()).all(is_mild)).then(|| Brief {
            ellipsoid,
            method: Method::Series(Box::new(series)),
            noise: Some(Box::new(noise)),
        })
    }

    /// The coordinates in which to integrate, and a guess at the posterior in them.
    pub fn coordinates(&self, start: &Start) -> Option<(Coordinates, Ellipsoid)> {
        Some(match start {
            Start::Known(known, expansion) => {
                (Coordinates::Plain(*known), expansion.ellipsoid.clone())
            }
            Start::Unknown(profile) => {
                let (warp, guess) = Warp::new(self, profile)?;
                (Coordinates::Warped(Box::new(warp)), guess)
            }
        })
    }

    /// Points enough for `judge`, as in [`Cloud::settled`].
    pub fn points<T>(
        &self,
        start: &Start,
        judge: impl Fn(&Cloud) -> (T, f64),
    ) -> Option<(Points, T)> {
        let (mut coordinates, guess) = self.coordinates(start)?;
        if let Start::Known(known, expansion) = start
            && let Some(folded) = self.folded(&expansion.mode.ellipsoid, *known)
        {
            coordinates = Coordinates::Folded(*known, folded.into());
        }
        let (cloud, answer) =
            Cloud::settled(&Density { problem: self, coordinates: &coordinates }, guess, judge)?;
        Some((Points { coordinates, cloud }, answer))
    }

    /// The brief from points enough for every coefficient, φ and the evidence.
    pub fn by_points(&self, start: &Start) -> Option<(Brief, Points)> {
        let p = self.rows.terms();
        let judge = |cloud: &Cloud| {
            let weights = cloud.weights();
            let of_term = |term: usize| {
                let values = cloud.coordinate(term);
                let estimate = Estimate::of(&values, weights);
                (estimate.quantiles, estimate.error(&values, weights, ORDINARY_REACH))
            };
            let (quantiles, errors): (Vec<_>, Vec<_>) = (0..p).map(of_term).unzip();
            let (noise, noise_error) = match start {
                Start::Known(..) => (None, 0.0),
                Start::Unknown(profile) => noise_of(cloud, p, profile.moments > 1, ORDINARY_REACH),
            };
            (
                (quantiles, noise),
                worst(errors.into_iter().chain([noise_error, cloud.weight_error()])),
            )
        };
        let (points, (quantiles, noise)) = self.points(start, judge)?;
        let method = Method::Points(quantiles.into());
        Some((
            Brief { ellipsoid: points.cloud.ellipsoid()?, method, noise: noise.map(Box::new) },
            points,
        ))
    }

    /// The log of the integral of its [`Density`], with a standard error of at most this `share` of
    /// the usual one.
    pub fn log_integral(&self, share: f64) -> Option<f64> {
        let start = self.start().ok()?;
        if let Some(Brief { method: Method::Series(series), .. }) = self.by_series(&start)
            && series.log_integral.is_some()
        {
            return series.log_integral;
        }
        let gap = |a: &f64, b: &f64| (a - b).abs() / (share * limits::LOG_EVIDENCE);
        if let Start::Known(_, expansion) = &start
            && let Some(brief) = self.by_grids(&expansion.ellipsoid)
            && let Some(found) =
                Ladder::default().settled(self, &brief, Cloud::log_total_on_grid, gap)
        {
            return Some(found);
        }
        let (Points { coordinates, cloud }, ()) =
            self.points(&start, |cloud| ((), cloud.weight_error() / share))?;
        cloud.log_integral(&Density { problem: self, coordinates: &coordinates })
    }
}

/// The posterior of φ, whose log is the cloud's coordinate `axis`, and its error.
pub fn noise_of(cloud: &Cloud, axis: usize, has_sd: bool, reach: f64) -> (Option<Noise>, f64) {
    let (logs, weights) = (cloud.coordinate(axis), cloud.weights());
    let mut values: Vec<Batch> = logs.clone();
    super::family::exponentiate(&mut values);
    let Moments { mean, sd, mean_error, error } = Moments::of(&values, weights);
    let of_log = Estimate::of(&logs, weights);
    // An infinite sd is no yardstick, so the mean takes its place.
    let (scale, error) =
        if has_sd { (sd, error) } else { (mean, mean_error * sd / mean / limits::MEAN) };
    let ends = of_log
        .ends(&logs, weights, reach)
        .map(|(end, error)| end.exp() * error / scale.max(end.exp() / 3.0) / limits::END);
    let noise = of_log.tabulated().map(|log| Noise {
        mean,
        sd: if has_sd { sd } else { f64::INFINITY },
        log,
    });
    (noise, worst([error, ends[0], ends[1]]))
}
