//! NVIDIA's driver as a `Card`, inside a checked program.
//!
//! There the name `libcuda.so.1` leads to gpumem itself, and cudarc knows the driver only by its name. So the real one is
//! opened by its path, and only cudarc's types are used.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use cudarc::driver::sys::{
    CUdevice_attribute as Attribute, CUfunction_attribute, CUjit_option, CUmemPool_attribute, CUresult,
};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::driver::is_emulated;
use crate::backend::card::{Card, Grid, ModuleId};
use crate::backend::{Error, Result};

const NAME: &str = "libcuda.so.1";
const DEFAULT_STREAM: usize = 0;

/// Declares the functions, and for each a method of its name that turns a failure into an `Error`.
macro_rules! functions {
    ($($name:ident($($argument:ident: $Type:ty),*);)*) => {
        #[expect(non_snake_case, reason = "they are the driver's names")]
        struct Driver {
            $($name: unsafe extern "C" fn($($Type),*) -> CUresult,)*
        }

        #[expect(non_snake_case, clippy::too_many_arguments, reason = "they are the driver's functions")]
        impl Driver {
            fn of(library: &Library) -> std::result::Result<Self, libloading::Error> {
                // SAFETY: these are their signatures, and the library is never unloaded.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name))?,)* }) }
            }

            $(unsafe fn $name(&self, $($argument: $Type),*) -> Result<()> {
                // SAFETY: the caller vouches for the arguments.
                match unsafe { (self.$name)($($argument),*) } {
                    CUresult::CUDA_SUCCESS => Ok(()),
                    CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(Error::OutOfMemory),
                    other => Err(Error::Failed(format!("{} gave error {}", stringify!($name), other as u32))),
                }
            })*
        }
    };
}

// Handles are taken as numbers, so that any thread may hold them.
functions! {
    cuInit(flags: u32);
    cuDeviceGet(device: &mut i32, ordinal: i32);
    cuDeviceGetName(name: *mut c_char, len: i32, device: i32);
    cuDeviceGetAttribute(value: &mut i32, attribute: Attribute, device: i32);
    cuDeviceGetDefaultMemPool(pool: &mut usize, device: i32);
    cuMemPoolSetAttribute(pool: usize, attribute: CUmemPool_attribute, value: &u64);
    cuDevicePrimaryCtxRetain(context: &mut usize, device: i32);
    cuCtxSetCurrent(context: usize);
    cuMemAllocAsync(address: &mut u64, bytes: u64, stream: usize);
    cuMemFreeAsync(address: u64, stream: usize);
    cuMemsetD8_v2(to: u64, value: u8, bytes: u64);
    cuMemcpyDtoD_v2(to: u64, from: u64, bytes: u64);
    cuMemcpyHtoD_v2(to: u64, from: *const u8, bytes: usize);
    cuMemcpyDtoH_v2(to: *mut u8, from: u64, bytes: usize);
    cuModuleLoadDataEx(module: &mut usize, ptx: *const c_char, count: u32, options: *const CUjit_option, values: *mut usize);
    cuModuleGetGlobal_v2(address: &mut u64, bytes: &mut usize, module: usize, name: *const c_char);
    cuModuleGetFunction(function: &mut usize, module: usize, name: *const c_char);
    cuFuncSetAttribute(function: usize, attribute: CUfunction_attribute, value: i32);
    cuLaunchKernel(
        function: usize, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared_bytes: u32, stream: usize,
        arguments: *mut c_void, extra: *const usize
    );
}

/// The first GPU.
pub struct CudaCard {
    driver: Driver,
    context: usize,
    name: String,
    shared_bytes: u64,
    /// The child of a fork cannot use the GPU.
    process: u32,
}

/// Where NVIDIA's driver is, for a process in which its name still leads there.
pub fn driver_path() -> Option<PathBuf> {
    let mut found = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: it loads NVIDIA's library or our own. `dladdr` fills in a C string that lives as long as that is loaded.
    unsafe {
        let library = Library::new(NAME).ok().filter(|_| !is_emulated())?;
        let function = *library.get::<*const c_void>("cuInit").ok()?;
        (libc::dladdr(function, found.as_mut_ptr()) != 0).then_some(())?;
        std::path::absolute(OsStr::from_bytes(CStr::from_ptr(found.assume_init().dli_fname).to_bytes())).ok()
    }
}

impl CudaCard {
    /// `Error::Absent` if the driver has no GPU.
    pub fn open(path: &Path) -> Result<Self> {
        // SAFETY: the one is gpumem's own file and the other NVIDIA's.
        let driver = unsafe {
            // Once the real one is loaded it answers to its name, unless ours has been asked for by that name before.
            std::mem::forget(Library::new(NAME));
            let library = Library::open(Some(path), RTLD_NOW | RTLD_LOCAL | libc::RTLD_DEEPBIND);
            library.and_then(|library| Driver::of(&std::mem::ManuallyDrop::new(library)))
        };
        let driver = driver.map_err(|error| Error::Failed(error.to_string()))?;
        let (mut device, mut context, mut pool, mut shared_bytes, mut name) = (0, 0, 0, 0, [0_u8; 256]);
        // SAFETY: the pointers are to locals of the right sizes.
        unsafe {
            let found = driver.cuInit(0).and_then(|()| driver.cuDeviceGet(&mut device, 0));
            found.map_err(|error| Error::Absent(error.to_string()))?;
            driver.cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device)?;
            let most_shared = Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
            driver.cuDeviceGetAttribute(&mut shared_bytes, most_shared, device)?;
            driver.cuDevicePrimaryCtxRetain(&mut context, device)?;
            driver.cuCtxSetCurrent(context)?;
            // Each launch takes and gives back much the same, so the pool keeps it.
            driver.cuDeviceGetDefaultMemPool(&mut pool, device)?;
            driver.cuMemPoolSetAttribute(pool, CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &u64::MAX)?;
        }
        let (name, shared_bytes) = (text_of(&name), shared_bytes as u64);
        Ok(Self { driver, context, name, shared_bytes, process: std::process::id() })
    }

    /// With the context current on this thread.
    fn driver(&self) -> Result<&Driver> {
        if self.process != std::process::id() {
            return Err(Error::Failed("the child of a fork cannot use it".into()));
        }
        // SAFETY: the context is never released.
        unsafe { self.driver.cuCtxSetCurrent(self.context) }.map(|()| &self.driver)
    }
}

impl Card for CudaCard {
    fn name(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn shared_bytes(&self) -> u64 {
        self.shared_bytes
    }

    fn allocate(&self, bytes: u64) -> Result<u64> {
        let mut address = 0;
        // SAFETY: it only allocates.
        unsafe { self.driver()?.cuMemAllocAsync(&mut address, bytes, DEFAULT_STREAM) }.map(|()| address)
    }

    fn free(&self, address: u64) {
        // SAFETY: no host memory is touched. It fails only once the GPU is of no more use.
        let _ = self.driver().and_then(|driver| unsafe { driver.cuMemFreeAsync(address, DEFAULT_STREAM) });
    }

    fn fill(&self, to: u64, value: u8, bytes: u64) -> Result<()> {
        // SAFETY: no host memory is touched.
        unsafe { self.driver()?.cuMemsetD8_v2(to, value, bytes) }
    }

    fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<()> {
        // SAFETY: no host memory is touched.
        unsafe { self.driver()?.cuMemcpyDtoD_v2(to, from, bytes) }
    }

    fn upload(&self, to: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the driver is done with the slice when it returns.
        unsafe { self.driver()?.cuMemcpyHtoD_v2(to, from.as_ptr(), from.len()) }
    }

    fn download(&self, to: &mut [u8], from: u64) -> Result<()> {
        // SAFETY: likewise.
        unsafe { self.driver()?.cuMemcpyDtoH_v2(to.as_mut_ptr(), from, to.len()) }
    }

    fn load(&self, ptx: &str) -> Result<ModuleId> {
        let (ptx, mut module, mut log) = (c_text(ptx)?, 0, [0_u8; 512]);
        let options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr() as usize, log.len() - 1];
        // SAFETY: there are two options with their values, and the log is as long as they say.
        unsafe {
            self.driver()?.cuModuleLoadDataEx(&mut module, ptx.as_ptr(), 2, options.as_ptr(), values.as_mut_ptr())
        }
        .map_err(|error| Error::Failed(format!("{error}: {}", text_of(&log).lines().next().unwrap_or_default())))?;
        Ok(ModuleId(module))
    }

    fn variable(&self, module: ModuleId, name: &str) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the module is never unloaded.
        unsafe { self.driver()?.cuModuleGetGlobal_v2(&mut address, &mut 0, module.0, c_text(name)?.as_ptr()) }?;
        Ok(address)
    }

    fn launch(&self, module: ModuleId, kernel: &str, grid: Grid, arguments: &[u8]) -> Result<()> {
        const BUFFER: usize = 1;
        const BUFFER_SIZE: usize = 2;
        let Grid { blocks: [x, y, z], threads: [width, height, depth], dynamic_shared_bytes: shared } = grid;
        let (driver, mut function, len) = (self.driver()?, 0, arguments.len());
        let extra = [BUFFER, arguments.as_ptr() as usize, BUFFER_SIZE, std::ptr::from_ref(&len) as usize, 0];
        let extra = if len == 0 { std::ptr::null() } else { extra.as_ptr() };
        // SAFETY: the module is never unloaded, and the driver copies the arguments before it returns.
        unsafe {
            driver.cuModuleGetFunction(&mut function, module.0, c_text(kernel)?.as_ptr())?;
            if shared > 0 {
                let most = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                driver.cuFuncSetAttribute(function, most, shared as i32)?;
            }
            driver.cuLaunchKernel(function, x, y, z, width, height, depth, shared, DEFAULT_STREAM, null_mut(), extra)
        }
    }
}

fn c_text(text: &str) -> Result<CString> {
    CString::new(text).map_err(|error| Error::Failed(error.to_string()))
}

fn text_of(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer).unwrap_or_default().to_string_lossy().into_owned()
}
