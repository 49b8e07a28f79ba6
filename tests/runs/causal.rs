//! The commands on tables, graphs and models.

use std::io::Write;

use serde_json::json;

use crate::support::{Sandbox, number};

/// With the bundled model as `clinic.toml`, and its rows as `data.csv`.
fn clinic() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("clinic.toml", include_str!("../../configs/models/clinic.toml"));
    assert_eq!(sandbox.json("sample clinic.toml --rows 5000 --out data.csv")["rows"], 5000);
    sandbox
}

#[test]
fn a_model_is_sampled_learned_back_and_compared() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "m.toml",
        "[equations]\nA = 'normal()'\nB = 'normal()'\nC = 'A + B + normal()'\nD = 'C + normal()'",
    );
    let printed = sandbox.output("sample m.toml --rows 3000 --threads 1").stdout;
    sandbox.json("sample m.toml --rows 3000 --out m.csv");
    assert_eq!(sandbox.read("m.csv").as_bytes(), printed);
    assert_eq!(sandbox.json("sample m.toml -n 2 --do=C=4")["C"], json!([4.0, 4.0]));

    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(&printed).unwrap();
    std::fs::write(sandbox.path("m.csv.gz"), packed.finish().unwrap()).unwrap();
    let found = sandbox.json("discover m.csv.gz --bootstrap 10 --out g.json --out g.dot --out g.dagitty --out new/g.txt --out g.svg");
    assert!(
        found["algorithm"] == "order"
            && number(&found["seconds"]) > 0.0
            && found["edges"][0]["confidence"] == 1.0
    );
    for file in ["g.json", "g.dot", "g.dagitty", "new/g.txt"] {
        let distances = sandbox.json(&format!("compare m.toml {file}"));
        assert_eq!([&distances["shd"], &distances["sid"]], [0, 0]);
    }
    assert_eq!(sandbox.read("g.svg").matches("<title>").count(), 3);
    let effect = sandbox.json("effect m.csv --do=A=2 --outcome D");
    assert!(
        (number(&effect["estimate"]) - 2.0).abs() < 0.2
            && effect["notes"][0].as_str().unwrap().contains("was found by")
    );
}

#[test]
fn the_bundled_model_and_its_rows_give_one_effect() {
    let sandbox = clinic();
    let effect = |source: &str| {
        sandbox.json(&format!("effect {source} --do=drug=1 --versus=drug=0 --outcome risk"))
    };
    for (source, expected) in [
        ("clinic.toml", -1.0),
        ("clinic.toml --direct", 0.5),
        ("clinic.toml --path drug->pressure->risk", -1.5),
    ] {
        assert!((number(&effect(source)["estimate"]) - expected).abs() < 1e-9);
    }
    let interval = effect("data.csv --graph clinic.toml")["interval"].clone();
    assert!(
        (-1.8..-1.0).contains(&number(&interval[0]))
            && (-1.0..-0.2).contains(&number(&interval[1]))
    );
    let unit = sandbox
        .json("effect clinic.toml --do=drug=1 --observed=drug=0 --observed=risk=40 --outcome risk");
    assert!((number(&unit["estimate"]) - 39.0).abs() < 1e-9);
}

#[test]
fn two_sites_answer_what_neither_can_alone() {
    let (sandbox, plant) = (Sandbox::new(), include_str!("../../configs/models/plant.toml"));
    sandbox.write("plant.toml", plant);
    sandbox.json("sample plant.toml --rows 5000 --seed 1 --hide harvest --out house.csv");
    sandbox.json("sample plant.toml --rows 5000 --seed 2 --hide heater,watering,temperature --out market.csv");
    let merged = sandbox.json("merge market.csv house.csv --do=watering=8 --versus=watering=3 --outcome harvest --out g.dot");
    assert!(merged["edges"].as_array().unwrap().iter().all(|edge| edge["status"] == "settled"));
    assert_eq!(sandbox.json("compare plant.toml g.dot")["shd"], 0);
    assert!((number(&merged["effect"]["estimate"]) - 5.0 * 3.0 * 0.2 * 2.0).abs() < 0.2);
    sandbox.refuses("merge market.csv house.csv --ignore harvets", "did you mean `harvest`?");
    sandbox.refuses(
        "merge market.csv house.csv --ignore sun,moisture --categorical nothing",
        "no column `nothing`",
    );
    sandbox.write(
        "other.csv",
        &sandbox.read("market.csv").replacen("sun,moisture,growth,harvest", "a,b,c,d", 1),
    );
    sandbox.refuses(
        "merge market.csv house.csv other.csv",
        "other.csv has no usable column in common",
    );
}

#[test]
fn a_graph_can_be_typed_in_place() {
    let sandbox = Sandbox::new();
    let answer = sandbox.json("identify X->M->Y;X<->Y --do X --outcome Y");
    assert_eq!(
        [&answer["identifiable"], &answer["criterion"], &answer["set"]],
        [&json!(true), &json!("front-door"), &json!(["M"])]
    );
    let answer = sandbox.json("identify X->Y;X<->Y --do=X=1 --outcome Y");
    assert_eq!([&answer["identifiable"], &answer["estimand"]], [&json!(false), &json!(null)]);
    assert_eq!(sandbox.json("graph A->B<-C --separated A C --given B")["separated"], false);
    assert_eq!(
        sandbox.json("graph A<-U->B --hide U --observed")["c_components"],
        json!([["A", "B"]])
    );
    let text = sandbox.output("graph A->B->C --class --format dagitty").stdout;
    assert!(String::from_utf8(text).unwrap().contains("\"A\" -- \"B\""));
}

#[test]
fn bad_input_is_refused_by_name_and_loses_nothing() {
    let sandbox = clinic();
    sandbox.write("torn.csv", &format!("{}1,2\n", sandbox.read("data.csv")));
    sandbox.write("known.toml", "required = [['age', 'risk'], ['risk', 'age']]");
    sandbox.write("wild.toml", "[equations]\nX = 'log(normal(4, 1))'");
    sandbox.write("kept.csv", "kept");
    for (line, cause) in [
        ("discover torn.csv", "torn.csv, line 5002: the row has 2 cells"),
        ("discover nowhere.csv", "cannot read nowhere.csv"),
        ("discover data.xlsx", "save it as CSV"),
        ("discover data.csv --knowledge known.toml", "known.toml: the required edges make a cycle"),
        ("discover data.csv --algorithm gs", "expected one of `order`"),
        ("discover data.csv --algorithm ges --alpha 0.1", "are for pc"),
        ("discover data.csv --algorithm lingam", "drug is categorical"),
        ("discover data.csv --ignore age,riks", "did you mean `risk`?"),
        ("discover data.csv --out g.png", "g.png: `png` is no format"),
        ("identify clinic.toml --do genes --outcome risk", "genes is hidden"),
        ("effect data.csv --graph clinic.toml --do=drug=1 --outcome drug", "drug comes twice"),
        ("effect data.csv --do=drug=1 --outcome risk --direct", "need a model"),
        ("effect clinic.toml --do drug --outcome risk", "NAME=VALUE"),
        ("sample clinic.toml --out ./clinic.toml", "is being read"),
        ("sample wild.toml --rows 1000000 --out kept.csv", "wild.toml: the equation of X gave NaN"),
    ] {
        sandbox.refuses(line, cause);
    }
    assert_eq!(sandbox.read("kept.csv"), "kept");
}
