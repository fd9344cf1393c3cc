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
    unsupported cudaDeviceFlushGPUDirectRDMAWrites, cudaDeviceGetByPCIBusId, cudaDeviceGetGraphMemAttribute
    unsupported cudaDeviceGetHostAtomicCapabilities, cudaDeviceGetNvSciSyncAttributes
    unsupported cudaDeviceGetP2PAtomicCapabilities, cudaDeviceGetP2PAttribute, cudaDeviceGetTexture1DLinearMaxWidth
    unsupported cudaDeviceGraphMemTrim, cudaDeviceRegisterAsyncNotification, cudaDeviceSetGraphMemAttribute
    unsupported cudaDeviceSetMemPool, cudaDeviceUnregisterAsyncNotification, cudaEGLStreamConsumerAcquireFrame
    unsupported cudaEGLStreamConsumerConnect, cudaEGLStreamConsumerConnectWithFlags, cudaEGLStreamConsumerDisconnect
    unsupported cudaEGLStreamConsumerReleaseFrame, cudaEGLStreamProducerConnect, cudaEGLStreamProducerDisconnect
    unsupported cudaEGLStreamProducerPresentFrame, cudaEGLStreamProducerReturnFrame, cudaEventCreateFromEGLSync
    unsupported cudaExternalMemoryGetMappedBuffer, cudaExternalMemoryGetMappedMipmappedArray, cudaFreeArray
    unsupported cudaFreeMipmappedArray, cudaFuncGetName, cudaFuncGetParamInfo, cudaGLGetDevices, cudaGLMapBufferObject
    unsupported cudaGLMapBufferObjectAsync, cudaGLRegisterBufferObject, cudaGLSetBufferObjectMapFlags, cudaGLSetGLDevice
    unsupported cudaGLUnmapBufferObject, cudaGLUnmapBufferObjectAsync, cudaGLUnregisterBufferObject, cudaGetChannelDesc
    unsupported cudaGetDriverEntryPoint, cudaGetDriverEntryPointByVersion, cudaGetExportTable, cudaGetFuncBySymbol
    unsupported cudaGetKernel, cudaGetMipmappedArrayLevel, cudaGetSurfaceObjectResourceDesc
    unsupported cudaGetTextureObjectResourceDesc, cudaGetTextureObjectResourceViewDesc, cudaGetTextureObjectTextureDesc
    unsupported cudaGraphAddChildGraphNode, cudaGraphAddDependencies, cudaGraphAddEmptyNode, cudaGraphAddEventRecordNode
    unsupported cudaGraphAddEventWaitNode, cudaGraphAddExternalSemaphoresSignalNode
    unsupported cudaGraphAddExternalSemaphoresWaitNode, cudaGraphAddHostNode, cudaGraphAddKernelNode
    unsupported cudaGraphAddMemAllocNode, cudaGraphAddMemFreeNode, cudaGraphAddMemcpyNode, cudaGraphAddMemcpyNode1D
    unsupported cudaGraphAddMemcpyNodeFromSymbol, cudaGraphAddMemcpyNodeToSymbol, cudaGraphAddMemsetNode
    unsupported cudaGraphAddNode, cudaGraphChildGraphNodeGetGraph, cudaGraphClone, cudaGraphConditionalHandleCreate
    unsupported cudaGraphCreate, cudaGraphDebugDotPrint, cudaGraphDestroy, cudaGraphDestroyNode
    unsupported cudaGraphEventRecordNodeGetEvent, cudaGraphEventRecordNodeSetEvent, cudaGraphEventWaitNodeGetEvent
    unsupported cudaGraphEventWaitNodeSetEvent, cudaGraphExecChildGraphNodeSetParams, cudaGraphExecDestroy
    unsupported cudaGraphExecEventRecordNodeSetEvent, cudaGraphExecEventWaitNodeSetEvent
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
    unsupported cudaSignalExternalSemaphoresAsync, cudaSignalExternalSemaphoresAsync_v2, cudaStreamBeginCapture
    unsupported cudaStreamBeginCaptureToGraph, cudaStreamCopyAttributes, cudaStreamEndCapture, cudaStreamGetAttribute
    unsupported cudaStreamGetCaptureInfo, cudaStreamGetCaptureInfo_v2, cudaStreamGetId
    unsupported cudaStreamUpdateCaptureDependencies, cudaThreadExchangeStreamCaptureMode, cudaThreadGetCacheConfig
    unsupported cudaThreadGetLimit, cudaThreadSetCacheConfig, cudaThreadSetLimit, cudaUserObjectCreate
    unsupported cudaUserObjectRelease, cudaUserObjectRetain, cudaVDPAUGetDevice, cudaVDPAUSetVDPAUDevice
    unsupported cudaWaitExternalSemaphoresAsync, cudaWaitExternalSemaphoresAsync_v2
