//! Executables, shared libraries and object files, from each linker, run against a stand-in runtime.

use goblin::elf::Elf;

use super::fixtures::*;
use super::*;

const UNITS: &str = "main.o first.o second.o";

fn has_moved(old: &[u8], new: &[u8]) -> bool {
    section(old, ".hip_fatbin").sh_addr != section(new, ".hip_fatbin").sh_addr
}

fn programs_run_after_a_move(linker: &str, options: &[&str]) {
    let folder = Folder::for_linking(&FIRST, &SECOND);
    let usual = [
        "-pie",
        "-no-pie",
        "-pie -Wl,--emit-relocs",
        "-Wl,-z,max-page-size=65536",
    ];
    for option in usual.iter().chain(options) {
        let input = folder.link(&format!("-fuse-ld={linker} {option} {UNITS}"));
        let output = folder.rewrite_and_run(&input);
        assert!(has_moved(&input, &output), "{option}");
    }
}

#[test]
fn programs_from_gnu_ld_run() {
    programs_run_after_a_move(
        "bfd",
        &["-Wl,-z,pack-relative-relocs", "-Wl,-z,noseparate-code"],
    );
}

#[test]
fn programs_from_gold_run() {
    programs_run_after_a_move("gold", &[]);
}

#[test]
fn programs_from_lld_run() {
    programs_run_after_a_move(
        "lld",
        &["-s -Wl,-z,pack-relative-relocs", "-Wl,--no-rosegment"],
    );
}

#[test]
fn a_shared_library_loads_and_does_not_keep_the_hole() {
    let folder = Folder::for_linking(&FIRST, &SECOND);
    for linker in ["bfd", "gold", "lld"] {
        let input = folder.link(&format!("-fuse-ld={linker} -shared first.o second.o"));
        folder.write("libunits.so", &input);
        let program = folder.link("main.o -L. -lunits");
        let expected: Vec<_> =
            (folder.registered_by(&program).iter().map(|b| rewritten(b))).collect();
        assert_eq!(expected.len(), 2);
        let output = rewritten(&input);
        for copy in folder.with_its_copies(&output) {
            folder.write("libunits.so", copy);
            assert!(folder.registered_by(&program) == expected);
            folder.link("main.o -L. -lunits");
        }
        let [old, new] =
            [&input, &output].map(|file| file.len() - content(file, ".hip_fatbin").len());
        assert!(has_moved(&input, &output) && new < old + 5 * 4096);

        // patchelf adds program headers, and older versions do not look at what follows them.
        let elf = Elf::parse(&output).unwrap();
        let table_end = elf.header.e_phoff + 56 * u64::from(elf.header.e_phnum);
        let first = elf.section_headers[1..].iter().map(|s| s.sh_offset).min();
        assert!(first.unwrap() >= table_end + 4 * 56);
    }
}

#[test]
fn bundles_that_fit_stay_and_no_header_is_added() {
    // The first bundle has most of a page to grow into, and the last is for another GPU.
    let first = hip(1, "--offload-arch=gfx1250 --offload-compress -fPIC -c");
    let folder = Folder::for_linking(&first, &hip(2, "--offload-arch=gfx942 -fPIC -c"));
    let input = folder.link(UNITS);
    let old = folder.registered_by(&input);
    let output = rewritten(&input);
    assert!(folder.registered_by(&output) == [rewritten(&old[0]), old[1].clone()]);
    let fatbin = section(&input, ".hip_fatbin").file_range().unwrap();
    assert!(input[..fatbin.start] == output[..fatbin.start]);
    assert!(input[fatbin.end..] == output[fatbin.end..]);
}

#[test]
fn a_section_can_move_twice_and_appended_data_stays_last() {
    let folder = Folder::for_linking(&FIRST, &SECOND);
    let input = [&folder.link(UNITS)[..], b"appended"].concat();
    let mut without_prologues = request();
    without_prologues.entry_trampolines = false;
    let once = hotswap_rewrite::rewrite(&input, &without_prologues).result;
    let once = once.unwrap().unwrap();
    let target = "gfx1251".parse().unwrap();
    let mut for_gfx1251 = hotswap_rewrite::Request::new(target, target).unwrap();
    for_gfx1251.entry_trampolines = true;
    let twice = hotswap_rewrite::rewrite(&once, &for_gfx1251).result;
    let twice = twice.unwrap().unwrap();
    assert!(has_moved(&input, &once) && has_moved(&once, &twice));
    assert!(twice.ends_with(b"appended"));
    for copy in folder.with_its_copies(&twice) {
        let bundles = folder.registered_by(&copy);
        assert_eq!(bundles.len(), 2);
        for request in [&without_prologues, &for_gfx1251] {
            let is_fit =
                |bundle: &Vec<u8>| hotswap_rewrite::rewrite(bundle, request).result == Ok(None);
            assert!(bundles.iter().all(is_fit));
        }
    }
}

#[test]
fn object_files_link_also_after_a_partial_link() {
    let folder = Folder::for_linking(&FIRST, &COMPRESSED);
    let old = folder.registered_by(&folder.link(UNITS));
    let expected: Vec<_> = old.iter().map(|bundle| rewritten(bundle)).collect();
    for partial in ["ld -r", "ld.lld -r", "ld -r --unique=.hip_fatbin"] {
        let both = folder.make(&format!("{partial} first.o second.o -o out"));
        folder.write("both.o", rewritten(&both));
        for linker in ["bfd", "lld"] {
            let program = folder.link(&format!("-fuse-ld={linker} main.o both.o"));
            assert!(
                folder.registered_by(&program) == expected,
                "{partial}, {linker}"
            );
        }
    }
}

#[test]
fn several_fatbin_sections_move_together() {
    let folder = Folder::for_linking(&FIRST, &SECOND);
    let input = folder.link(&format!("-fuse-ld=bfd -Wl,--unique=.hip_fatbin {UNITS}"));
    let elf = Elf::parse(&input).unwrap();
    let names = elf
        .section_headers
        .iter()
        .map(|s| &elf.shdr_strtab[s.sh_name]);
    assert_eq!(names.filter(|&name| name == ".hip_fatbin").count(), 2);
    folder.rewrite_and_run(&input);
}

#[test]
fn relocatable_device_code_is_refused_before_the_link_and_rewritten_after() {
    for driver in ["--no-offload-new-driver", "--offload-new-driver"] {
        let flags = format!("{driver} --offload-arch=gfx1250 -fgpu-rdc -fPIC");
        let [first, second] = [1, 2].map(|number| hip(number, &format!("{flags} -c")));
        assert_refused(&first, "LLVM bitcode (-fgpu-rdc)");
        let folder = Folder::for_linking(&first, &second);
        let link = format!("{flags} --hip-link -nogpulib -no-hip-rt -O2");
        // The new driver names more of the runtime than it calls.
        let unused = ["Surface", "Texture", "ManagedVar"];
        let unused = unused.map(|what| format!(" -Wl,--defsym=__hipRegister{what}=0"));
        let link = link + &unused.concat();
        folder.rewrite_and_run(&folder.link(&format!("{link} {UNITS}")));

        // In a library, the wrappers can lead to the bundle through exported symbols.
        let library = rewritten(&folder.link(&format!("{link} -shared first.o second.o")));
        folder.write("libunits.so", library);
        let bundles = folder.registered_by(&folder.link("main.o -L. -lunits"));
        assert!(!bundles.is_empty() && bundles.iter().all(|bundle| is_fit(bundle)));

        let for_others = hip(1, &format!("{driver} --offload-arch=gfx942 -fgpu-rdc -c"));
        assert!(left_alone(&for_others).ends_with("only for gfx942"));
    }
}

/// Builds `rest` together with two bundles, `first` and `second`, in `section`.
fn with_bundles(section: &str, rest: &str, flags: &str) -> Vec<u8> {
    let folder = Folder::new();
    folder.write("bundle", bundles::plain());
    let bundles =
        ["first", "second"].map(|name| format!(".p2align 12\n{name}: .incbin \"bundle\"\n"));
    let head = format!(".section {section},\"a\"\n{}", bundles.concat());
    folder.write(
        "in.s",
        format!("{head}.text\n.globl main\nmain: ret\n{rest}\n"),
    );
    folder.make(&format!("clang -Wl,-z,noexecstack {flags} in.s -o out"))
}

#[test]
fn host_code_that_addresses_a_bundle_is_refused() {
    for (instruction, flags) in [
        ("lea first(%rip), %rdi", "-pie"),
        ("cmpb $1, second+100(%rip)", "-shared"),
        (".fill 1048573, 1, 0x90\nlea second(%rip), %rdi", "-pie"),
        ("movabs $second@GOTOFF, %rax", "-pie"),
        ("mov $second, %edi", "-no-pie"),
        ("mov $first+4096, %edi", "-no-pie"),
        ("mov first+100(,%rax,8), %rdi", "-no-pie"),
    ] {
        let input = with_bundles(".hip_fatbin", instruction, flags);
        assert_refused(&input, "the host instruction at 0x");
    }
    let unlinked = with_bundles(".hip_fatbin", "lea second(%rip), %rdi", "-c");
    assert_refused(&unlinked, "host code addresses it");
}

#[test]
fn bytes_that_host_code_may_address_stay_loaded() {
    let table = ".fill 8, 1, 0x06\n.fill 16, 1, 0x90\n.byte 0x8b, 0x05\n.long first+100-.-4";
    for (rest, flags) in [
        ("mov $second+4100, %eax", "-no-pie"),
        (".data\n.quad first+100", "-no-pie"),
        (table, "-pie"),
    ] {
        let input = with_bundles(".hip_fatbin", rest, flags);
        let output = rewritten(&input);
        let old = section(&input, ".hip_fatbin");
        let loads = Elf::parse(&output).unwrap().program_headers;
        let load = loads
            .iter()
            .find(|load| load.vm_range().contains(&(old.sh_addr as usize)));
        let start = old.sh_addr - load.unwrap().p_vaddr + load.unwrap().p_offset;
        assert!(output[start as usize..].starts_with(content(&input, ".hip_fatbin")));
        assert!(has_moved(&input, &output));
    }
}

#[test]
fn data_pointers_follow_a_bundle_or_are_refused() {
    let pointer =
        |target, flags| with_bundles(".hip_fatbin", &format!(".data\n.quad {target}"), flags);
    let output = rewritten(&pointer("second", "-shared -nostdlib"));
    let elf = Elf::parse(&output).unwrap();
    let symbol = elf
        .syms
        .iter()
        .find(|s| &elf.strtab[s.st_name] == "second")
        .unwrap();
    assert_eq!(
        elf.dynrelas.get(0).unwrap().r_addend,
        Some(symbol.st_value as i64)
    );
    let offset = symbol.st_value - section(&output, ".hip_fatbin").sh_addr;
    assert!(content(&output, ".hip_fatbin")[offset as usize..] == rewritten(&bundles::plain()));

    assert_refused(&pointer("second+4096", "-pie"), "the middle of a bundle");
    assert_refused(&pointer("second+4096", "-c"), "the middle of a bundle");
    let list = ".section .rodata\n.p2align 12\n.fill 4096\nlist_end:\n.data\n.quad list_end";
    let behind_list = with_bundles(".hip_fatbin", list, "-shared -nostdlib -fuse-ld=bfd");
    assert_refused(&behind_list, "or the end of the section before it");
    assert_refused(&pointer("second", "-no-pie"), "may point to it");
    assert_refused(&pointer("first+4096", "-no-pie"), "may point to it");
    assert_refused(
        &pointer("second", "-pie -fuse-ld=lld -Wl,-z,rel"),
        "cannot be repaired",
    );
}

#[test]
fn device_code_out_of_reach_is_refused_by_name() {
    assert_refused(&with_bundles(".rodata", "", "-pie"), "of .rodata, where");
    let aarch64 = with_bundles(".hip_fatbin", "", "--target=aarch64-linux-gnu -c");
    assert_refused(&aarch64, "an AArch64 ELF file");
    let program = Folder::for_linking(&FIRST, &SECOND).link(UNITS);
    assert_refused(&[&program[..], &OBJECT].concat(), "outside its sections");
    assert_refused(&unit(1, "-flto"), "-flto");
    assert_refused(&unit(1, "-flto -ffat-lto-objects"), ".llvm.lto");

    let mut without_sections = with_bundles(".hip_fatbin", "", "-pie");
    without_sections[40..48].fill(0);
    without_sections[60..64].fill(0);
    assert_refused(&without_sections, "whose sections cannot be read");

    let folder = Folder::new();
    for (section, file, words) in [
        (
            ".rodata",
            packed::pack(&OBJECT, "zstd"),
            "gfx1250 code is embedded",
        ),
        (".data", OBJECT.clone(), "gfx1250 code is embedded"),
        (
            ".data",
            bundle(&[(OURS, &OBJECT)], "--compress"),
            "gfx1250 code is embedded",
        ),
    ] {
        folder.write("file", file);
        folder.write("in.s", format!(".section {section}\n.incbin \"file\""));
        assert_refused(&folder.make("clang -c in.s -o out"), words);
    }
}

#[test]
fn a_library_that_refers_to_a_kpack_needs_no_change() {
    let folder = Folder::new();
    folder.write("in.s", ".section .rocm_kpack_ref, \"a\"\n.byte 0x80");
    assert!(is_fit(&folder.make("clang -shared in.s -o out")));
}
