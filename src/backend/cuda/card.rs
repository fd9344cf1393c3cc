//! NVIDIA's driver as a `Card`, inside a checked program.
//!
//! There the name `libcuda.so.1` leads to gpumem itself, and cudarc knows the driver only by its name. So the real one is
//! opened by its path, and only cudarc's types are used.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cudarc::driver::sys::{
    CUdevice_attribute as Attribute, CUfunction_attribute, CUjit_option, CUmemPool_attribute, CUresult,
};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use super::driver::is_emulated;
use crate::backend::card::{Card, Grid, KernelId, ModuleId, Side};
use crate::backend::{Error, Result};
use crate::parallel::{lock, with_signals_blocked};

const NAME: &str = "libcuda.so.1";
/// A kernel has to ask for more.
const USUAL_SHARED_BYTES: u64 = 48 << 10;
/// A download of up to so many bytes comes sooner by way of pinned memory.
const STAGING_BYTES: usize = 256 << 10;
const DEFAULT_STREAM: usize = 0;

/// The child of a fork cannot use the GPU.
static IS_FORKED: AtomicBool = AtomicBool::new(false);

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
    cuMemAllocHost_v2(address: &mut u64, bytes: u64);
    cuMemFreeHost(address: u64);
    cuCtxSynchronize();
    cuMemcpyAsync(to: u64, from: u64, bytes: u64, stream: usize);
    cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: usize, stream: usize);
    cuMemcpyDtoH_v2(to: *mut u8, from: u64, bytes: usize);
    cuModuleLoadDataEx(module: &mut usize, ptx: *const c_char, count: u32, options: *const CUjit_option, values: *mut usize);
    cuModuleGetGlobal_v2(address: &mut u64, bytes: &mut usize, module: usize, name: *const c_char);
    cuModuleGetFunction(function: &mut usize, module: usize, name: *const c_char);
    cuFuncSetAttribute(function: usize, attribute: CUfunction_attribute, value: i32);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: &mut i32, function: usize, threads: u32, shared_bytes: usize);
    cuLaunchKernel(
        function: usize, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared_bytes: u32, stream: usize,
        arguments: *mut c_void, extra: *const usize
    );
}

pub struct CudaCard {
    driver: Driver,
    context: usize,
    name: String,
    shared_bytes: u64,
    multiprocessors: u64,
    /// The address of `STAGING_BYTES`.
    staging: Mutex<u64>,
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

/// Has the driver's name go on leading to gpumem. Otherwise the real one answers to it, once that is loaded.
pub fn keep_drivers_name() {
    // SAFETY: it is gpumem's own file.
    std::mem::forget(unsafe { Library::new(NAME) });
}

/// Whether that name leads to NVIDIA's own driver.
pub fn is_real_by_name() -> bool {
    // SAFETY: it loads NVIDIA's library or our own, and only looks a name up.
    unsafe { Library::new(NAME).is_ok_and(|library| library.get::<*const c_void>("gpumem_unsupported").is_err()) }
}

impl CudaCard {
    /// With no `path`, the driver goes by its name. `Error::Absent` if it has no such GPU.
    pub fn open(path: Option<&Path>, ordinal: u32) -> Result<Self> {
        // The driver's threads must not take the program's signals.
        with_signals_blocked(|| Self::open_here(path, ordinal))
    }

    fn open_here(path: Option<&Path>, ordinal: u32) -> Result<Self> {
        extern "C" fn note_fork() {
            IS_FORKED.store(true, Relaxed);
        }
        // SAFETY: it is NVIDIA's library, and the handler lives as long as the process.
        let driver = unsafe {
            libc::pthread_atfork(None, None, Some(note_fork));
            let library =
                Library::open(Some(path.unwrap_or(NAME.as_ref())), RTLD_NOW | RTLD_LOCAL | libc::RTLD_DEEPBIND);
            library.and_then(|library| Driver::of(&std::mem::ManuallyDrop::new(library)))
        };
        let driver = driver.map_err(|error| Error::Failed(error.to_string()))?;
        let (mut device, mut context, mut pool, mut name) = (0, 0, 0, [0_u8; 256]);
        let (mut shared_bytes, mut multiprocessors, mut staging) = (0, 0, 0);
        // SAFETY: the pointers are to locals of the right sizes.
        unsafe {
            let found = driver.cuInit(0).and_then(|()| driver.cuDeviceGet(&mut device, ordinal as i32));
            found.map_err(|error| Error::Absent(error.to_string()))?;
            driver.cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device)?;
            let most_shared = Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
            driver.cuDeviceGetAttribute(&mut shared_bytes, most_shared, device)?;
            driver.cuDeviceGetAttribute(
                &mut multiprocessors,
                Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                device,
            )?;
            driver.cuDevicePrimaryCtxRetain(&mut context, device)?;
            driver.cuCtxSetCurrent(context)?;
            // Each launch takes and gives back much the same, so the pool keeps it.
            driver.cuDeviceGetDefaultMemPool(&mut pool, device)?;
            driver.cuMemPoolSetAttribute(pool, CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &u64::MAX)?;
            driver.cuMemAllocHost_v2(&mut staging, STAGING_BYTES as u64)?;
        }
        let (name, shared_bytes) = (text_of(&name), shared_bytes as u64);
        Ok(Self {
            driver,
            context,
            name,
            shared_bytes,
            multiprocessors: multiprocessors as u64,
            staging: Mutex::new(staging),
        })
    }

    /// With the context current on this thread.
    fn driver(&self) -> Result<&Driver> {
        if IS_FORKED.load(Relaxed) {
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

    fn multiprocessors(&self) -> u64 {
        self.multiprocessors
    }

    fn allocate(&self, bytes: u64, side: Side) -> Result<u64> {
        let (driver, mut address) = (self.driver()?, 0);
        // SAFETY: they only allocate.
        let allocated = unsafe {
            match side {
                Side::Device => driver.cuMemAllocAsync(&mut address, bytes, DEFAULT_STREAM),
                Side::Host => driver.cuMemAllocHost_v2(&mut address, bytes),
            }
        };
        allocated.map(|()| address)
    }

    fn free(&self, address: u64, side: Side) {
        // SAFETY: its owner is done with it. They fail only once the GPU is of no more use.
        let _ = self.driver().and_then(|driver| unsafe {
            match side {
                Side::Device => driver.cuMemFreeAsync(address, DEFAULT_STREAM),
                Side::Host => driver.cuCtxSynchronize().and_then(|()| driver.cuMemFreeHost(address)),
            }
        });
    }

    fn fill(&self, to: u64, value: u8, bytes: u64) -> Result<()> {
        // SAFETY: no host memory is touched.
        unsafe { self.driver()?.cuMemsetD8_v2(to, value, bytes) }
    }

    fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<()> {
        // SAFETY: no host memory is touched.
        unsafe { self.driver()?.cuMemcpyAsync(to, from, bytes, DEFAULT_STREAM) }
    }

    fn upload(&self, to: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the slice is pageable, so the driver is done with it when it returns.
        unsafe { self.driver()?.cuMemcpyHtoDAsync_v2(to, from.as_ptr(), from.len(), DEFAULT_STREAM) }
    }

    fn download(&self, to: &mut [u8], from: u64) -> Result<()> {
        let driver = self.driver()?;
        if to.len() > STAGING_BYTES {
            // SAFETY: it is done with the slice when it returns.
            return unsafe { driver.cuMemcpyDtoH_v2(to.as_mut_ptr(), from, to.len()) };
        }
        let staging = lock(&self.staging);
        // SAFETY: it is large enough, is never freed, and is this thread's while the lock is held.
        unsafe {
            driver.cuMemcpyDtoH_v2(*staging as *mut u8, from, to.len())?;
            to.copy_from_slice(std::slice::from_raw_parts(*staging as *const u8, to.len()));
        }
        Ok(())
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: it only waits.
        unsafe { self.driver()?.cuCtxSynchronize() }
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

    fn kernel(&self, module: ModuleId, name: &str) -> Result<KernelId> {
        let mut function = 0;
        // SAFETY: the module is never unloaded.
        unsafe { self.driver()?.cuModuleGetFunction(&mut function, module.0, c_text(name)?.as_ptr()) }?;
        Ok(KernelId(function))
    }

    fn launch(&self, KernelId(function): KernelId, grid: Grid, arguments: &[u8]) -> Result<()> {
        const BUFFER: usize = 1;
        const BUFFER_SIZE: usize = 2;
        let Grid { blocks: [x, y, z], threads: [width, height, depth], dynamic_shared_bytes: shared, .. } = grid;
        let (driver, len) = (self.driver()?, arguments.len());
        if u64::from(shared) > USUAL_SHARED_BYTES {
            let most = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the module is never unloaded.
            unsafe { driver.cuFuncSetAttribute(function, most, shared as i32) }?;
        }
        if grid.is_cooperative {
            let (mut each, threads) = (0, width * height * depth);
            // SAFETY: the module is never unloaded.
            unsafe {
                driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut each, function, threads, shared as usize)
            }?;
            if grid.blocks.map(u64::from).iter().product::<u64>() > each as u64 * self.multiprocessors {
                return Err(Error::Failed("with their checks, its blocks cannot all run at once".into()));
            }
        }
        let extra = [BUFFER, arguments.as_ptr() as usize, BUFFER_SIZE, std::ptr::from_ref(&len) as usize, 0];
        let extra = if len == 0 { std::ptr::null() } else { extra.as_ptr() };
        // SAFETY: likewise, and the driver copies the arguments before it returns.
        unsafe {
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
