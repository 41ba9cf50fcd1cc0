//! The descriptors and metadata that turn a test's instructions into a code object.

/// A kernel's declaration. Its code, under the label `name`, is the caller's.
#[derive(Debug, Clone)]
pub struct Kernel {
    pub name: String,
    pub vgprs: u32,
    /// Without VCC.
    pub sgprs: u32,
    pub workgroup: u32,
    /// More lines of the descriptor.
    pub directives: String,
    /// More metadata, as in `.cluster_dims: [2, 1, 1]`.
    pub keys: String,
}

impl Kernel {
    pub fn new(name: impl Into<String>, vgprs: u32, sgprs: u32) -> Self {
        Self {
            name: name.into(),
            vgprs,
            sgprs,
            workgroup: 128,
            directives: String::new(),
            keys: String::new(),
        }
    }

    /// The lines that start its code.
    pub fn label(&self) -> String {
        let name = &self.name;
        format!(".globl {name}\n.protected {name}\n.type {name},@function\n.p2align 8\n{name}:\n")
    }
}

/// The assembly of a whole code object.
pub fn source<'a>(code: &str, kernels: impl IntoIterator<Item = &'a Kernel>) -> String {
    let (mut descriptors, mut entries) = (String::new(), String::new());
    for kernel in kernels {
        let Kernel {
            name,
            vgprs,
            sgprs,
            workgroup,
            directives,
            keys,
        } = kernel;
        descriptors += &format!(
            ".p2align 6
            .amdhsa_kernel {name}
            .amdhsa_user_sgpr_kernarg_segment_ptr 1
            .amdhsa_next_free_vgpr {vgprs}
            .amdhsa_next_free_sgpr {sgprs}
            {directives}
            .end_amdhsa_kernel\n"
        );
        entries += &format!(
            "- {{.name: {name}, .symbol: {name}.kd, .vgpr_count: {vgprs}, .sgpr_count: {}, \
            .max_flat_workgroup_size: {workgroup}, .wavefront_size: 32, .kernarg_segment_size: 8, \
            .kernarg_segment_align: 8, .group_segment_fixed_size: 0, \
            .private_segment_fixed_size: 0, {keys}}}\n",
            sgprs + 2
        );
    }
    format!(
        ".text\n{code}\n.rodata\n{descriptors}.amdgpu_metadata\n\
        amdhsa.version: [1, 2]\namdhsa.kernels:\n{entries}.end_amdgpu_metadata\n"
    )
}
