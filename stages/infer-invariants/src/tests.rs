//! Seeded properties of the whole inference, on samples with planted relations.

use fastrand::Rng;
use whybroke_invariants::convergence::{discounts, doubt};
use whybroke_invariants::{Row, SiteLayout, Surroundings};
use whybroke_schemas::Bytes;
use whybroke_schemas::invariants::{Column, FOLDS, Family, Invariants, Site, Sort, Spot};
use whybroke_schemas::points::{Function, Value};
use whybroke_wording::invariants::condition;

use crate::learn::SiteLearner;
use crate::model;

type TestSample = Vec<Value>;

/// `"name:sort ..."`, where a sequence's name ends in `[..]`.
fn layout(columns: &str) -> SiteLayout {
    let column = |text: &str| {
        let (name, sort) = match text.split_once(':').unwrap_or((text, "")) {
            (name, "bool") => (name, Sort::Label),
            (name, "float") => (name, Sort::Float),
            (name, "pointer") => (name, Sort::Pointer),
            (name, "text") => (name, Sort::Text),
            (name, _) => (name, Sort::Integer),
        };
        let labels = if sort == Sort::Label { SiteLayout::truths() } else { Vec::new() };
        Column {
            is_sequence: name.ends_with("[..]"),
            labels,
            ..SiteLayout::scalar(name.into(), sort)
        }
    };
    SiteLayout::new(Spot::Other, columns.split(' ').map(column).collect(), &[])
}

fn derived(layout: &SiteLayout, own: &[Value]) -> TestSample {
    let mut layout = layout.clone();
    layout.derive(own, &Surroundings::default(), &[], drop);
    layout.derived().to_vec()
}

/// Each sample with its fold.
fn part(layout: &SiteLayout, samples: &[(usize, TestSample)]) -> Invariants {
    let function = Function { file: "a.c".into(), line: 1, name: "f".into(), one_sided: false };
    let (columns, constants) = (layout.columns.clone(), vec![(80, "WIDTH".to_owned())]);
    let fresh = Vec::from_iter(0..columns.len() as u16);
    let mut learner = SiteLearner::new(Site { function, spot: Spot::Other, columns, constants });
    let mut runs = [0; FOLDS];
    for (fold, own) in samples {
        learner.add(*fold, &Row { own, derived: &derived(layout, own), fresh: [&fresh, &[]] });
        runs[*fold] += 1;
    }
    Invariants { runs, points: vec![learner.finish()], ..Invariants::default() }
}

fn draw(
    seed: u64,
    count: usize,
    sample: impl Fn(&mut Rng) -> TestSample,
) -> Vec<(usize, TestSample)> {
    let mut random = Rng::with_seed(seed);
    (0..count).map(|it| (it * FOLDS / count, sample(&mut random))).collect()
}

/// The invariants that are shown, in order.
fn infer(columns: &str, count: usize, sample: impl Fn(&mut Rng) -> TestSample) -> Vec<String> {
    let model = model::justify(part(&layout(columns), &draw(1, count, sample)));
    let point = &model.points[0];
    let shown = point.invariants.iter().filter(|it| !it.is_implied);
    let mut conditions = Vec::from_iter(shown.map(|it| condition(&point.site, &it.claim)));
    conditions.sort();
    conditions
}

fn integers<const N: usize>(numbers: [i128; N]) -> TestSample {
    numbers.map(Value::Integer).into()
}

fn wide(random: &mut Rng) -> i128 {
    random.i128(-1_000_000..1_000_000)
}

#[test]
fn unrelated_numbers_have_no_invariants() {
    assert_eq!(
        infer("a b c d e f g h", 3000, |r| (0..8).map(|_| Value::Integer(wide(r))).collect()),
        [""; 0]
    );
    assert_eq!(infer("a b", 6, |_| integers([1, 2])), [""; 0], "a few samples justify nothing");
}

#[test]
fn planted_arithmetic_is_found_and_nothing_that_follows_from_it() {
    let lines = infer("x y z copy rest half", 500, |r| {
        let (x, y) = (2 * wide(r), wide(r));
        integers([x, y, 3 * x - 2 * y + 7, x, 5 - y, x / 2 + 1])
    });
    assert_eq!(
        lines,
        ["2 * half == x + 2", "rest + y == 5", "x == copy", "z + 2 * y == 3 * x + 7"]
    );
    let chain = infer("a b c", 500, |r| {
        let (a, step) = (wide(r), r.i128(1..999));
        integers([a, a + step, a + step + r.i128(0..3)])
    });
    assert_eq!(chain, ["a < b", "b <= c"]);
    let others = infer("size total width", 500, |r| {
        let size = 1 << r.u32(0..40);
        integers([size, size * wide(r), 80])
    });
    assert_eq!(
        others,
        [
            "size <= 549755813888",
            "size >= 1",
            "size is a power of two",
            "total % size == 0",
            "width == WIDTH (80)"
        ]
    );
}

#[test]
fn planted_sets_bounds_and_gaps_are_found() {
    let found = infer("mode next step", 2000, |r| {
        let mode = r.i128(0..3);
        integers([10 * mode + 1, 10 * ((mode + 1) % 3) + 1, r.i128(1..=20) * [1, -1][r.usize(..2)]])
    });
    let expected = [
        "(mode, next) in {(1, 11), (11, 21), (21, 1)}",
        "mode in {1, 11, 21}",
        "next in {1, 11, 21}",
        "step != 0",
        "step <= 20",
        "step >= -20",
    ];
    assert_eq!(found, expected);
    let apart = infer("a b", 2000, |r| {
        let a = r.i128(-20..0);
        integers([a, (a - r.i128(1..20)).rem_euclid(20) - 20])
    });
    assert!(apart.contains(&"a != b".to_owned()), "{apart:?}");
}

#[test]
fn planted_strings_pointers_and_arrays_are_found() {
    let found = infer("word:text later:text node:pointer none:pointer", 300, |r| {
        let word = r.u32(1000..9000);
        let text = |number: u32| Value::Text(Bytes(number.to_string().into()));
        vec![text(word), text(word + r.u32(1..99)), Value::Address(r.u64(..)), Value::Null]
    });
    assert_eq!(
        found,
        ["later != null", "node != null", "none == null", "word != null", "word < later"]
    );
    let found = infer("a[..] key", 2000, |r| {
        let mut all = Vec::from_iter((0..r.usize(1..30)).map(|_| Value::Integer(wide(r))));
        all.sort();
        vec![Value::Sequence(all.clone().into()), r.choice(all).unwrap()]
    });
    assert_eq!(
        found,
        ["a[..] is sorted by <", "key in a[..]", "size(a[..]) <= 29", "size(a[..]) >= 1"]
    );
}

#[test]
fn planted_implications_are_found() {
    let found = infer("return:bool a b", 500, |r| {
        let (a, b) = (wide(r), wide(r));
        integers([(a < b).into(), a, b])
    });
    for planted in ["(return == true) ==> (a < b)", "(return == false) ==> (a > b)"] {
        assert!(found.contains(&planted.to_owned()), "{found:?}");
    }
    assert_eq!(found.len(), 2, "{found:?}");
}

#[test]
fn the_ends_of_the_integers_and_nan_are_exact() {
    let (top, bottom) = (i128::from(u64::MAX), i128::from(i64::MIN));
    let found = infer("low high", 500, |r| {
        let step = r.i128(0..1 << 40);
        integers([bottom + step, top - step])
    });
    assert!(found.contains(&format!("high + low == {}", top + bottom)), "{found:?}");
    let wrapped = infer("x next", 500, |r| {
        let x = if r.u8(..50) == 0 { i64::MAX } else { r.i64(..) };
        integers([x.into(), x.wrapping_add(1).into()])
    });
    assert!(!wrapped.iter().any(|it| it.contains(" == ")), "{wrapped:?}");
    let float = |number: f64| Value::Float(number.to_bits());
    let found = infer("x:float copy:float zero:float nan:float", 500, |r| {
        let x = if r.u8(..50) == 0 { f64::NAN } else { r.f64() };
        vec![float(x), float(x), float([0.0, -0.0][r.usize(..2)]), float(-f64::NAN)]
    });
    assert_eq!(found, ["nan is NaN", "zero == 0.0"]);
}

const MIXED: &str = "return:bool a b c d e x:float y:float p:pointer q:pointer s:text v[..] w[..]";

/// Narrow ranges, so that many relations hold by design or by accident.
fn mixed(seed: u64) -> impl Fn(&mut Rng) -> TestSample {
    move |r| {
        let range = 2 + i128::from(seed % 12);
        let (a, b) = (r.i128(0..range), r.i128(-range..range));
        let edge = r.choice([i64::MIN.into(), u64::MAX.into(), 0, a]).unwrap();
        let mut sample = integers([
            (a < b).into(),
            a,
            b,
            2 * a - b,
            a * b,
            if seed.is_multiple_of(3) { edge } else { a + 1 },
        ]);
        let floats = [0.0, -0.0, a as f64, if seed.is_multiple_of(2) { f64::NAN } else { 2.5 }];
        sample.extend([(); 2].map(|()| Value::Float(r.choice(floats).unwrap().to_bits())));
        let pointer = if a == 0 { Value::Null } else { Value::Address(r.u64(1..4)) };
        sample.extend([pointer.clone(), pointer, Value::Text(Bytes(b.abs().to_string().into()))]);
        let list = Value::Sequence((0..=a).map(Value::Integer).collect());
        sample.extend([list, Value::Sequence((0..b).map(Value::Integer).collect())]);
        if r.u64(..20) < seed % 4 {
            sample[seed as usize % 13] = Value::Absent;
        }
        sample
    }
}

#[test]
fn every_invariant_holds_on_every_sample() {
    let (layout, mut families) = (layout(MIXED), std::collections::BTreeSet::new());
    for seed in 0..60 {
        let samples = draw(seed, 1 + 5 * seed as usize, mixed(seed));
        let point = model::justify(part(&layout, &samples)).points.remove(0);
        for (_, own) in &samples {
            let row = Row { own, derived: &derived(&layout, own), fresh: [&[]; 2] };
            for claim in point.invariants.iter().map(|it| &it.claim) {
                let condition = || condition(&point.site, claim);
                assert!(
                    claim.holds(&|it| row.get(it.into())),
                    "seed {seed}: {} on {own:?}",
                    condition()
                );
            }
        }
        families.extend(point.invariants.iter().map(|it| it.claim.family(&point.site)));
    }
    assert!(families.len() >= 8, "{families:?}");
}

#[test]
fn any_split_merges_to_the_same_model() {
    let layout = layout(MIXED);
    for seed in 0..40 {
        let (mut samples, mut random) = (draw(seed, 150, mixed(seed)), Rng::with_seed(seed));
        let whole = model::justify(part(&layout, &samples));
        random.shuffle(&mut samples);
        let parts =
            samples.chunks(random.usize(10..100)).map(|it| model::justify(part(&layout, it)));
        let merged = parts.fold(Invariants::default(), |all, it| model::join(all, it).unwrap());
        assert!(model::justify(merged) == whole, "seed {seed}");
    }
}

#[test]
fn a_family_that_later_runs_keep_breaking_is_discounted() {
    let names = Vec::from_iter((0..40).map(|it| format!("v{it}"))).join(" ");
    let curve = |drift: usize| {
        let sample =
            |it: usize| (0..40).map(|own| Value::Integer((it * drift > 40 + own).into())).collect();
        let samples = Vec::from_iter((0..80).map(|it| (it / 10, sample(it))));
        model::justify(part(&layout(&names), &samples)).convergence
    };
    assert!(discounts(&curve(1), Family::Constant) && doubt(&curve(1)).is_some());
    assert!(!discounts(&curve(0), Family::Constant) && doubt(&curve(0)).is_none());
    assert_eq!(
        Vec::from_iter(curve(0).stages.iter().map(|it| it.runs)),
        [10, 20, 30, 40, 50, 60, 70, 80]
    );
}
