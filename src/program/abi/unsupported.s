# The functions of CUDA 12 and 13 that gpumem lacks. A program that names one still links and loads, and a call of it
# ends the run as unchecked. A function that is added to `abi` is taken off this list.

    .macro stub name
    .pushsection .rodata.unsupported, "a"
.Lname_of_\name:
    .string "\name"
    .section .text.unsupported, "ax"
    .globl \name, \name\()_ptsz, \name\()_ptds
    .type \name, @function
    .type \name\()_ptsz, @function
    .type \name\()_ptds, @function
\name:
\name\()_ptsz:
\name\()_ptds:
    lea .Lname_of_\name(%rip), %rdi
    jmp gpumem_unsupported@PLT
    .popsection
    .endm

    .macro unsupported names:vararg
    .irp each, \names
    stub \each
    .endr
    .endm

    unsupported __cudaGetProcAddress, __cudaRegisterUnifiedTable, cudaArrayGetInfo, cudaArrayGetMemoryRequirements
    unsupported cudaArrayGetPlane, cudaArrayGetSparseProperties, cudaCreateChannelDesc, cudaCreateSurfaceObject
    unsupported cudaCreateTextureObject, cudaDestroyExternalMemory, cudaDestroyExternalSemaphore
    unsupported cudaDestroySurfaceObject, cudaDestroyTextureObject, cudaDeviceDisablePeerAccess
    unsupported cudaDeviceFlushGPUDirectRDMAWrites, cudaDeviceGetByPCIBusId, cudaDeviceGetHostAtomicCapabilities
    unsupported cudaDeviceGetNvSciSyncAttributes, cudaDeviceGetP2PAtomicCapabilities, cudaDeviceGetP2PAttribute
    unsupported cudaDeviceGetTexture1DLinearMaxWidth, cudaDeviceRegisterAsyncNotification, cudaDeviceSetMemPool
    unsupported cudaDeviceUnregisterAsyncNotification, cudaEGLStreamConsumerAcquireFrame, cudaEGLStreamConsumerConnect
    unsupported cudaEGLStreamConsumerConnectWithFlags, cudaEGLStreamConsumerDisconnect
    unsupported cudaEGLStreamConsumerReleaseFrame, cudaEGLStreamProducerConnect, cudaEGLStreamProducerDisconnect
    unsupported cudaEGLStreamProducerPresentFrame, cudaEGLStreamProducerReturnFrame, cudaEventCreateFromEGLSync
    unsupported cudaExternalMemoryGetMappedBuffer, cudaExternalMemoryGetMappedMipmappedArray, cudaFreeArray
    unsupported cudaFreeMipmappedArray, cudaFuncGetName, cudaFuncGetParamInfo, cudaGLGetDevices, cudaGLMapBufferObject
    unsupported cudaGLMapBufferObjectAsync, cudaGLRegisterBufferObject, cudaGLSetBufferObjectMapFlags, cudaGLSetGLDevice
    unsupported cudaGLUnmapBufferObject, cudaGLUnmapBufferObjectAsync, cudaGLUnregisterBufferObject, cudaGetChannelDesc
    unsupported cudaGetDriverEntryPoint, cudaGetDriverEntryPointByVersion, cudaGetExportTable, cudaGetFuncBySymbol
    unsupported cudaGetKernel, cudaGetMipmappedArrayLevel, cudaGetSurfaceObjectResourceDesc
    unsupported cudaGetTextureObjectResourceDesc, cudaGetTextureObjectResourceViewDesc, cudaGetTextureObjectTextureDesc
    unsupported cudaGraphAddExternalSemaphoresSignalNode, cudaGraphAddExternalSemaphoresWaitNode
    unsupported cudaGraphConditionalHandleCreate, cudaGraphDebugDotPrint
    unsupported cudaGraphExecExternalSemaphoresSignalNodeSetParams, cudaGraphExecExternalSemaphoresWaitNodeSetParams
    unsupported cudaGraphExternalSemaphoresSignalNodeGetParams, cudaGraphExternalSemaphoresSignalNodeSetParams
    unsupported cudaGraphExternalSemaphoresWaitNodeGetParams, cudaGraphExternalSemaphoresWaitNodeSetParams
    unsupported cudaGraphKernelNodeCopyAttributes, cudaGraphKernelNodeGetAttribute, cudaGraphReleaseUserObject
    unsupported cudaGraphRetainUserObject, cudaGraphicsEGLRegisterImage, cudaGraphicsGLRegisterBuffer
    unsupported cudaGraphicsGLRegisterImage, cudaGraphicsMapResources, cudaGraphicsResourceGetMappedEglFrame
    unsupported cudaGraphicsResourceGetMappedMipmappedArray, cudaGraphicsResourceGetMappedPointer
    unsupported cudaGraphicsResourceSetMapFlags, cudaGraphicsSubResourceGetMappedArray, cudaGraphicsUnmapResources
    unsupported cudaGraphicsUnregisterResource, cudaGraphicsVDPAURegisterOutputSurface
    unsupported cudaGraphicsVDPAURegisterVideoSurface, cudaHostGetFlags, cudaImportExternalMemory
    unsupported cudaImportExternalSemaphore, cudaIpcCloseMemHandle, cudaIpcGetEventHandle, cudaIpcGetMemHandle
    unsupported cudaIpcOpenEventHandle, cudaIpcOpenMemHandle, cudaKernelSetAttributeForDevice
    unsupported cudaLaunchCooperativeKernelMultiDevice, cudaLibraryEnumerateKernels, cudaLibraryGetGlobal
    unsupported cudaLibraryGetKernel, cudaLibraryGetKernelCount, cudaLibraryGetManaged, cudaLibraryGetUnifiedFunction
    unsupported cudaLibraryLoadData, cudaLibraryLoadFromFile, cudaLibraryUnload, cudaLogsCurrent, cudaLogsDumpToFile
    unsupported cudaLogsDumpToMemory, cudaLogsRegisterCallback, cudaLogsUnregisterCallback, cudaMalloc3DArray
    unsupported cudaMallocArray, cudaMallocMipmappedArray, cudaMemDiscardAndPrefetchBatchAsync, cudaMemDiscardBatchAsync
    unsupported cudaMemGetDefaultMemPool, cudaMemGetMemPool, cudaMemPoolCreate, cudaMemPoolDestroy
    unsupported cudaMemPoolExportPointer, cudaMemPoolExportToShareableHandle, cudaMemPoolGetAccess
    unsupported cudaMemPoolGetAttribute, cudaMemPoolImportFromShareableHandle, cudaMemPoolImportPointer
    unsupported cudaMemPoolSetAccess, cudaMemPrefetchBatchAsync, cudaMemRangeGetAttribute, cudaMemRangeGetAttributes
    unsupported cudaMemSetMemPool, cudaMemcpy2DArrayToArray, cudaMemcpy2DFromArray, cudaMemcpy2DFromArrayAsync
    unsupported cudaMemcpy2DToArray, cudaMemcpy2DToArrayAsync, cudaMemcpy3DBatchAsync, cudaMemcpy3DPeer
    unsupported cudaMemcpy3DPeerAsync, cudaMemcpyArrayToArray, cudaMemcpyBatchAsync, cudaMemcpyFromArray
    unsupported cudaMemcpyFromArrayAsync, cudaMemcpyToArray, cudaMemcpyToArrayAsync
    unsupported cudaMipmappedArrayGetMemoryRequirements, cudaMipmappedArrayGetSparseProperties
    unsupported cudaOccupancyAvailableDynamicSMemPerBlock, cudaOccupancyMaxActiveClusters
    unsupported cudaOccupancyMaxPotentialClusterSize, cudaSetDoubleForDevice, cudaSetDoubleForHost, cudaSetValidDevices
    unsupported cudaSignalExternalSemaphoresAsync, cudaSignalExternalSemaphoresAsync_v2, cudaStreamCopyAttributes
    unsupported cudaStreamGetAttribute, cudaStreamGetId, cudaThreadGetCacheConfig, cudaThreadGetLimit
    unsupported cudaThreadSetCacheConfig, cudaThreadSetLimit, cudaUserObjectCreate, cudaUserObjectRelease
    unsupported cudaUserObjectRetain, cudaVDPAUGetDevice, cudaVDPAUSetVDPAUDevice, cudaWaitExternalSemaphoresAsync
    unsupported cudaWaitExternalSemaphoresAsync_v2
