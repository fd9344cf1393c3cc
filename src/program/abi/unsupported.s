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
    unsupported cudaCreateTextureObject, cudaCtxResetPersistingL2Cache, cudaDestroyExternalMemory
    unsupported cudaDestroyExternalSemaphore, cudaDestroySurfaceObject, cudaDestroyTextureObject
    unsupported cudaDeviceDisablePeerAccess, cudaDeviceFlushGPUDirectRDMAWrites, cudaDeviceGetByPCIBusId
    unsupported cudaDeviceGetGraphMemAttribute, cudaDeviceGetHostAtomicCapabilities, cudaDeviceGetNvSciSyncAttributes
    unsupported cudaDeviceGetP2PAtomicCapabilities, cudaDeviceGetP2PAttribute, cudaDeviceGetPCIBusId
    unsupported cudaDeviceGetSharedMemConfig, cudaDeviceGetTexture1DLinearMaxWidth, cudaDeviceGraphMemTrim
    unsupported cudaDeviceRegisterAsyncNotification, cudaDeviceSetGraphMemAttribute, cudaDeviceSetMemPool
    unsupported cudaDeviceUnregisterAsyncNotification, cudaEGLStreamConsumerAcquireFrame, cudaEGLStreamConsumerConnect
    unsupported cudaEGLStreamConsumerConnectWithFlags, cudaEGLStreamConsumerDisconnect
    unsupported cudaEGLStreamConsumerReleaseFrame, cudaEGLStreamProducerConnect, cudaEGLStreamProducerDisconnect
    unsupported cudaEGLStreamProducerPresentFrame, cudaEGLStreamProducerReturnFrame, cudaEventCreateFromEGLSync
    unsupported cudaExternalMemoryGetMappedBuffer, cudaExternalMemoryGetMappedMipmappedArray, cudaFreeArray
    unsupported cudaFreeMipmappedArray, cudaFuncGetName, cudaFuncGetParamInfo, cudaGLGetDevices, cudaGLMapBufferObject
    unsupported cudaGLMapBufferObjectAsync, cudaGLRegisterBufferObject, cudaGLSetBufferObjectMapFlags
    unsupported cudaGLSetGLDevice, cudaGLUnmapBufferObject, cudaGLUnmapBufferObjectAsync, cudaGLUnregisterBufferObject
    unsupported cudaGetChannelDesc, cudaGetDriverEntryPoint, cudaGetDriverEntryPointByVersion, cudaGetExportTable
    unsupported cudaGetFuncBySymbol, cudaGetKernel, cudaGetMipmappedArrayLevel, cudaGetSurfaceObjectResourceDesc
    unsupported cudaGetTextureObjectResourceDesc, cudaGetTextureObjectResourceViewDesc
    unsupported cudaGetTextureObjectTextureDesc, cudaGraphAddChildGraphNode, cudaGraphAddDependencies
    unsupported cudaGraphAddEmptyNode, cudaGraphAddEventRecordNode, cudaGraphAddEventWaitNode
    unsupported cudaGraphAddExternalSemaphoresSignalNode, cudaGraphAddExternalSemaphoresWaitNode, cudaGraphAddHostNode
    unsupported cudaGraphAddKernelNode, cudaGraphAddMemAllocNode, cudaGraphAddMemFreeNode, cudaGraphAddMemcpyNode
    unsupported cudaGraphAddMemcpyNode1D, cudaGraphAddMemcpyNodeFromSymbol, cudaGraphAddMemcpyNodeToSymbol
    unsupported cudaGraphAddMemsetNode, cudaGraphAddNode, cudaGraphChildGraphNodeGetGraph, cudaGraphClone
    unsupported cudaGraphConditionalHandleCreate, cudaGraphCreate, cudaGraphDebugDotPrint, cudaGraphDestroy
    unsupported cudaGraphDestroyNode, cudaGraphEventRecordNodeGetEvent, cudaGraphEventRecordNodeSetEvent
    unsupported cudaGraphEventWaitNodeGetEvent, cudaGraphEventWaitNodeSetEvent, cudaGraphExecChildGraphNodeSetParams
    unsupported cudaGraphExecDestroy, cudaGraphExecEventRecordNodeSetEvent, cudaGraphExecEventWaitNodeSetEvent
    unsupported cudaGraphExecExternalSemaphoresSignalNodeSetParams, cudaGraphExecExternalSemaphoresWaitNodeSetParams
    unsupported cudaGraphExecGetFlags, cudaGraphExecHostNodeSetParams, cudaGraphExecKernelNodeSetParams
    unsupported cudaGraphExecMemcpyNodeSetParams, cudaGraphExecMemcpyNodeSetParams1D
    unsupported cudaGraphExecMemcpyNodeSetParamsFromSymbol, cudaGraphExecMemcpyNodeSetParamsToSymbol
    unsupported cudaGraphExecMemsetNodeSetParams, cudaGraphExecNodeSetParams, cudaGraphExecUpdate
    unsupported cudaGraphExternalSemaphoresSignalNodeGetParams, cudaGraphExternalSemaphoresSignalNodeSetParams
    unsupported cudaGraphExternalSemaphoresWaitNodeGetParams, cudaGraphExternalSemaphoresWaitNodeSetParams
    unsupported cudaGraphGetEdges, cudaGraphGetNodes, cudaGraphGetRootNodes, cudaGraphHostNodeGetParams
    unsupported cudaGraphHostNodeSetParams, cudaGraphInstantiate, cudaGraphInstantiateWithFlags
    unsupported cudaGraphInstantiateWithParams, cudaGraphKernelNodeCopyAttributes, cudaGraphKernelNodeGetAttribute
    unsupported cudaGraphKernelNodeGetParams, cudaGraphKernelNodeSetAttribute, cudaGraphKernelNodeSetParams
    unsupported cudaGraphLaunch, cudaGraphMemAllocNodeGetParams, cudaGraphMemFreeNodeGetParams
    unsupported cudaGraphMemcpyNodeGetParams, cudaGraphMemcpyNodeSetParams, cudaGraphMemcpyNodeSetParams1D
    unsupported cudaGraphMemcpyNodeSetParamsFromSymbol, cudaGraphMemcpyNodeSetParamsToSymbol
    unsupported cudaGraphMemsetNodeGetParams, cudaGraphMemsetNodeSetParams, cudaGraphNodeFindInClone
    unsupported cudaGraphNodeGetDependencies, cudaGraphNodeGetDependentNodes, cudaGraphNodeGetEnabled
    unsupported cudaGraphNodeGetType, cudaGraphNodeSetEnabled, cudaGraphNodeSetParams, cudaGraphReleaseUserObject
    unsupported cudaGraphRemoveDependencies, cudaGraphRetainUserObject, cudaGraphUpload, cudaGraphicsEGLRegisterImage
    unsupported cudaGraphicsGLRegisterBuffer, cudaGraphicsGLRegisterImage, cudaGraphicsMapResources
    unsupported cudaGraphicsResourceGetMappedEglFrame, cudaGraphicsResourceGetMappedMipmappedArray
    unsupported cudaGraphicsResourceGetMappedPointer, cudaGraphicsResourceSetMapFlags
    unsupported cudaGraphicsSubResourceGetMappedArray, cudaGraphicsUnmapResources, cudaGraphicsUnregisterResource
    unsupported cudaGraphicsVDPAURegisterOutputSurface, cudaGraphicsVDPAURegisterVideoSurface, cudaHostGetFlags
    unsupported cudaImportExternalMemory, cudaImportExternalSemaphore, cudaIpcCloseMemHandle, cudaIpcGetEventHandle
    unsupported cudaIpcGetMemHandle, cudaIpcOpenEventHandle, cudaIpcOpenMemHandle, cudaKernelSetAttributeForDevice
    unsupported cudaLaunchCooperativeKernelMultiDevice, cudaLibraryEnumerateKernels, cudaLibraryGetGlobal
    unsupported cudaLibraryGetKernel, cudaLibraryGetKernelCount, cudaLibraryGetManaged, cudaLibraryGetUnifiedFunction
    unsupported cudaLibraryLoadData, cudaLibraryLoadFromFile, cudaLibraryUnload, cudaLogsCurrent, cudaLogsDumpToFile
    unsupported cudaLogsDumpToMemory, cudaLogsRegisterCallback, cudaLogsUnregisterCallback, cudaMalloc3DArray
    unsupported cudaMallocArray, cudaMallocMipmappedArray, cudaMemDiscardAndPrefetchBatchAsync
    unsupported cudaMemDiscardBatchAsync, cudaMemGetDefaultMemPool, cudaMemGetMemPool, cudaMemPoolCreate
    unsupported cudaMemPoolDestroy, cudaMemPoolExportPointer, cudaMemPoolExportToShareableHandle, cudaMemPoolGetAccess
    unsupported cudaMemPoolGetAttribute, cudaMemPoolImportFromShareableHandle, cudaMemPoolImportPointer
    unsupported cudaMemPoolSetAccess, cudaMemPrefetchBatchAsync, cudaMemRangeGetAttribute, cudaMemRangeGetAttributes
    unsupported cudaMemSetMemPool, cudaMemcpy2DArrayToArray, cudaMemcpy2DFromArray, cudaMemcpy2DFromArrayAsync
    unsupported cudaMemcpy2DToArray, cudaMemcpy2DToArrayAsync, cudaMemcpy3DBatchAsync, cudaMemcpy3DPeer
    unsupported cudaMemcpy3DPeerAsync, cudaMemcpyArrayToArray, cudaMemcpyBatchAsync, cudaMemcpyFromArray
    unsupported cudaMemcpyFromArrayAsync, cudaMemcpyPeer, cudaMemcpyPeerAsync, cudaMemcpyToArray
    unsupported cudaMemcpyToArrayAsync, cudaMipmappedArrayGetMemoryRequirements, cudaMipmappedArrayGetSparseProperties
    unsupported cudaOccupancyAvailableDynamicSMemPerBlock, cudaOccupancyMaxActiveClusters
    unsupported cudaOccupancyMaxPotentialClusterSize, cudaSetDoubleForDevice, cudaSetDoubleForHost
    unsupported cudaSetValidDevices, cudaSignalExternalSemaphoresAsync, cudaSignalExternalSemaphoresAsync_v2
    unsupported cudaStreamBeginCapture, cudaStreamBeginCaptureToGraph, cudaStreamCopyAttributes, cudaStreamEndCapture
    unsupported cudaStreamGetAttribute, cudaStreamGetCaptureInfo, cudaStreamGetCaptureInfo_v2, cudaStreamGetId
    unsupported cudaStreamSetAttribute, cudaStreamUpdateCaptureDependencies, cudaThreadExchangeStreamCaptureMode
    unsupported cudaThreadGetCacheConfig, cudaThreadGetLimit, cudaThreadSetCacheConfig, cudaThreadSetLimit
    unsupported cudaUserObjectCreate, cudaUserObjectRelease, cudaUserObjectRetain, cudaVDPAUGetDevice
    unsupported cudaVDPAUSetVDPAUDevice, cudaWaitExternalSemaphoresAsync, cudaWaitExternalSemaphoresAsync_v2
