//! Generates HIP programs that form and store addresses in every way that a compiler does.

use fastrand::Rng;

const PRELUDE: &str = r#"
#define DEVICE __attribute__((device))
#define FUNCTION DEVICE __attribute__((noinline))
#define KERNEL extern "C" __attribute__((global))
#define LANE __builtin_amdgcn_workitem_id_x()
// So many patches that the code cannot stay where it is.
KERNEL void grows() { asm volatile(".rept 400\nds_load_2addr_b32 v[2:3], v0 offset1:1\n.endr" ::: "v2", "v3"); }
DEVICE float price[64] = {1, 2, 3};
DEVICE __attribute__((constant)) float rates[64] = {4, 5, 6};
template <int N> FUNCTION float step(float x) { return x * (N + 2) + price[LANE]; }
"#;

pub fn generate(rng: &mut Rng) -> String {
    let mut parts: Vec<_> = (0..6).map(|index| biased_table(rng, index)).collect();
    let others = [callbacks, virtual_calls, spilled_targets];
    for part in others {
        if rng.u32(..4) > 0 {
            parts.push(part(rng));
        }
    }
    rng.shuffle(&mut parts);
    PRELUDE.to_owned() + &parts.concat()
}

/// The compiler folds the bias into the address, which then often falls among the instructions.
/// `price` lies behind the code, and `rates` in front of it.
fn biased_table(rng: &mut Rng, index: usize) -> String {
    let (table, bias) = match rng.bool() {
        true => ("price", -rng.i32(2100..4200)),
        false => ("rates", rng.i32(1100..3200)),
    };
    let base = format!("({table} + {bias})");
    let body = match rng.u32(..5) {
        0 => format!("out[LANE] = {base}[year[LANE]];"),
        1 => format!("*out = {base}[*year];"),
        2 => format!("*(const float **)out = {base};"),
        3 => format!(
            "float sum = 0; for (int i = 0; i < *year; i++) if (i >= 99) sum += {base}[i]; *out = sum;"
        ),
        _ => format!("for (int i = 0; i < *year; i++) *out = step<0>(*out) * {base}[year[i]];"),
    };
    format!(
        "KERNEL void biased{index}(float *out, const long *year) {{ {body} }}
        DEVICE const float *stored{index} = {base} + 1;\n"
    )
}

fn callbacks(rng: &mut Rng) -> String {
    let steps: Vec<_> = (0..rng.u32(2..6))
        .map(|_| format!("step<{}>", rng.u32(..8)))
        .collect();
    let (table, passed, compared) = (steps.join(", "), rng.u32(..12), rng.u32(..12));
    format!(
        "DEVICE float (*models[])(float) = {{{table}}};
        FUNCTION float tail(float x) {{ return models[0](x); }}
        FUNCTION float twice(float (*f)(float), float x) {{ return f(f(x)); }}
        KERNEL void calls(float *x, int which) {{
          x[LANE] = tail(models[which](twice(step<{passed}>, x[LANE])));
          x[LANE] += twice(models[1], x[which]);
          if (models[which] == step<{compared}>) x[0] = step<{compared}>(x[1]);
        }}\n"
    )
}

fn virtual_calls(rng: &mut Rng) -> String {
    let scale = rng.u32(2..9);
    format!(
        "struct Shape {{ float side; DEVICE virtual float area() {{ return side; }} }};
        struct Named {{ DEVICE virtual float name() {{ return 1; }} }};
        struct Square : Shape, Named {{
          DEVICE float area() override {{ return side * side; }}
          DEVICE float name() override {{ return step<{scale}>(side); }}
        }};
        FUNCTION float measure(Shape *shape, Named *named) {{ return shape->area() + named->name(); }}
        KERNEL void shapes(float *x, int which) {{
          Shape shape; Square square; Named named;
          shape.side = square.side = *x;
          *x = measure(which & 1 ? &shape : &square, which & 2 ? &named : &square);
        }}\n"
    )
}

/// More targets than SGPRs in a loop, so that their addresses wait in the lanes of a VGPR.
fn spilled_targets(rng: &mut Rng) -> String {
    let chain: String = (0..rng.u32(30..70))
        .map(|n| format!("x = step<{n}>(x); "))
        .collect();
    let (kind, pointer) = match rng.bool() {
        true => ("KERNEL", ""),
        false => ("FUNCTION", "DEVICE auto *collector = collect;"),
    };
    format!(
        "{kind} void collect(float *p, int n) {{
          float x = p[LANE];
          for (int j = 0; j < n; j++) {{ {chain} p[j] = x; {chain} }}
        }}
        {pointer}\n"
    )
}
