//! Programs from clang's OpenMP driver, run against a stand-in for the runtime.

use super::fixtures::*;
use super::*;

/// Its kernel has the one form that needs no device runtime, and grows when it is patched.
pub const PROGRAM: &str = "
int main(void) {
  int x = 1;
#pragma omp target teams ompx_bare num_teams(1) thread_limit(32) map(x)
  { x += 41; }
  return 0;
}";

/// Writes out each image between the two pointers that it is given.
const RUNTIME: &str = r#"
#include <stdio.h>
struct image { char *start, *end, *entries[2]; };
struct library { int count; struct image *images; };
void __tgt_register_lib(struct library *library) {
  for (int i = 0; i < library->count; i++) {
    char name[32];
    sprintf(name, "dump.%d", i), puts(name);
    struct image *image = library->images + i;
    FILE *file = fopen(name, "w");
    fwrite(image->start, 1, image->end - image->start, file), fclose(file);
  }
}
void __tgt_unregister_lib(void) {}
int __tgt_target_kernel(void) { return 0; }
void __kmpc_fork_teams(void) {}
void __kmpc_global_thread_num(void) {}
void __kmpc_push_num_teams(void) {}
"#;

#[test]
fn the_runtime_is_given_the_bounds_of_each_new_image() {
    let folder = Folder::new();
    folder.write("main.c", PROGRAM);
    folder.write("runtime.c", RUNTIME);
    folder.run("clang -shared -fPIC runtime.c -o libruntime.so");
    let openmp = "clang -O2 -fPIC -fopenmp -fopenmp-extensions -nogpulib -nodefaultlibs";
    let libraries = "-L. -lruntime -lc -o out";
    for (gpus, flags) in [
        ("gfx1250", "-fuse-ld=bfd"),
        ("gfx1250,gfx942", "-fuse-ld=lld -Wl,-z,pack-relative-relocs"),
        ("gfx1201,gfx1250,gfx942", "-fuse-ld=bfd -no-pie"),
        ("gfx1250", "-fuse-ld=lld -no-pie -Wl,--emit-relocs"),
        ("gfx1250", "-fuse-ld=lld -Wl,--build-id=none"),
        ("gfx1250,gfx942", "-r"),
    ] {
        let mut input = folder.make(&format!(
            "{openmp} --offload-arch={gpus} {flags} main.c {}",
            if flags == "-r" { "-o out" } else { libraries }
        ));
        let mut output = rewritten(&input);
        if flags == "-r" {
            [input, output] = [input, output].map(|object| {
                folder.write("all.o", object);
                folder.make(&format!("clang all.o {libraries}"))
            });
        }
        let old = folder.registered_by(&input);
        let new = |image: &Vec<u8>| found(b"", image).result.unwrap().unwrap_or(image.clone());
        let expected: Vec<_> = old.iter().map(new).collect();
        assert!(
            old.len() == gpus.split(',').count() && expected != old,
            "{flags}"
        );
        for copy in folder.with_its_copies(&output) {
            assert!(folder.registered_by(&copy) == expected, "{flags}");
        }
        if flags != "-r" {
            let listing = crate::support::dump("llvm-objdump", &["--offloading"], &output);
            assert_eq!(listing.matches("OFFLOADING IMAGE").count(), old.len());
        }
    }
    let unlinked = folder.make(&format!("{openmp} --offload-arch=gfx1250 -c main.c -o out"));
    assert_refused(&unlinked, "LLVM bitcode");
}
