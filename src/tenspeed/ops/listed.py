"""Every device op of ttnn 0.81.1, by family, and a few that earlier releases had.

Write a name as the OP CODE has it, less `DeviceOperation`. List it in `USUAL` if its tensors are
those that the family's cost model expects, such as A, B and a bias for a matmul. List it in
`UNUSUAL` if not: its floor is then only the time to move its tensors. If it does not touch
all of them, name it in one of the last two lists as well.
"""

from tenspeed.ops.family import Family

USUAL = {
    Family.MATMUL: """
        AllGatherMatmulAsync AllGatherMinimalMatmulAsync LlamaAllGatherMatmulAsync Matmul
        MatmulDecode MatmulReduceScatterAsync Matmul_RS MinimalMatmul
        MinimalMatmulStridedReduceScatterAsync MorehMatmul SparseMatmul
        StridedAllGatherMinimalMatmulAsync""",
    Family.CONV: "Conv2d",
    Family.ATTENTION: """
        ExpRingJointSDPA JointSDPA RingDistributedSdpa RingJointSDPA SDPA SdpaDecode""",
    Family.NORM: """
        BatchNorm DitFusedDistributedGroupnorm DitFusedDistributedRmsnorm FusedRMSNormPostAllGather
        FusedRMSNormPreAllGather GroupNorm LayerNorm LayerNormPostAllGather LayerNormPreAllGather
        MorehGroupNorm MorehLayerNorm PostAllGather PreAllGather RMSAllGather
        SigmoidGatedRmsNorm""",
    Family.SOFTMAX: "MorehSoftmax Softmax",
    Family.REDUCTION: """
        Accumulation AffineExclusiveScan ArgMax ArgMaxNC AttnResWeightedReduceNC
        DeepseekMoEFastReduceNC DeepseekMoEFastReduceNCFused DeepseekMoEPostCombineTilize Ema
        FastReduceNC HCSumReduce IntImg MaskedBincount MorehClipGradNormStep1
        MorehClipGradNormStep2 MorehDot MorehMean MorehNorm MorehSum OffsetCumsum
        PostCombineReduce PrefixScan ProdAll ProdNc Reduce ReduceAffineTransforms WelfordReduce""",
    Family.SAMPLING: """
        Bernoulli DeepseekMoeGate Dropout GeneralizedMoeGate Moe MoeExpertTokenRemap MoeGroupedTopk
        MoeHashGate MoePaddingConfig MoeRoutingRemap Rand Randn Sampling Sort TopK
        TopkLargeIndices TopkRouteFinish TopkRoutePrep TopkRouterGpt Uniform""",
    Family.POOL: "GridSample Pool2D Upsample",
    Family.ELEMENTWISE: """
        Bcast BcastTo Binary BinaryNg ComplexMul MorehAbsPow MorehAdam MorehAdamW
        MorehClipGradNormStep3 MorehNllLossStep1 MorehNllLossStep2 MorehSgd PlusOne PowInt
        RepeatAndInterleaveEltwiseMul RotaryEmbedding RotaryEmbeddingHf RotaryEmbeddingIndexed
        RotaryEmbeddingLlama RotaryEmbeddingLlamaFusedQK RotateHalf Ternary Unary Where""",
    Family.EMBEDDING: "Embeddings",
    Family.COLLECTIVE: """
        AllBroadcast AllGather AllGatherAsync AllGatherConcat AllReduceAsync
        AllReduceCreateQkvHeads AllToAllAsync AllToAllAsyncGeneric AllToAllCombine AllToAllDispatch
        AllToAllDispatchMetadata Broadcast Combine CombineFabric2d DeepseekMoEReduceScatter
        Dispatch DispatchFabric2d HighBwAllGather InboundSocketServiceSync LlamaReduceScatter
        LlamaReduceScatterCreateHeads NeighborPadAsync NpHalo OutboundSocketServiceSync
        PointToPoint RecvAsync RecvAsyncH2D RecvDirectAsync ReduceScatter ReduceScatterMinimalAsync
        ReduceScatterMinimalDirect ReduceToRoot RingAttentionAllGatherAsync SelectiveReduceCombine
        SendAsync SendAsyncD2H SendDirectAsync SliceReshardAsync StridedAllGatherAsync
        StridedReduceScatterAsync""",
    Family.LAYOUT: """
        Concat ConcatenateHeads ConvertToCHW ConvertToHWC CreateQKVHeads
        CreateQKVHeadsSeparateTensors FillPad FillRM Fold Full Gather GatherCodegen IndexFill
        IndexFillNew IndexedFill MeshPartition MorehFold NLPConcatHeads NLPConcatHeadsBoltz
        NLPConcatHeadsDecode NLPCreateQKVHeadsDecode NlpCreateHeads NlpCreateHeadsBoltz
        NlpCreateHeadsFalcon7B NlpCreateHeadsSegformer NlpCreateHeadsVit Pad PaddedSlice Permute
        RebankRm RebankRmMerge Repeat RepeatCodegen RepeatInterleaveCodegen Reshape ReshapeView
        Roll Scatter Slice SliceWrite Split SplitFusedQKVAndSplitHeads Tilize TilizeWithValPadding
        Transpose TransposeRm Typecast Untilize UntilizeCodegen UntilizeWithUnpadding""",
    Family.MOVEMENT: """
        Clone Copy DramPrefetcher InterleavedToSharded InterleavedToShardedPartial Move Reshard
        ShardedToInterleaved ShardedToInterleavedPartial""",
    Family.HALO: "Halo",
    Family.CACHE: """
        IndexedFusedUpdateCache PagedFillCache PagedFusedUpdateCache PagedUpdateCache
        UpdateKVCache UpdatePaddedKvCache""",
}

UNUSUAL = {
    Family.MATMUL: """
        AttnMatmul GroupAttnMatmul HybridRoutedExpertFfn IndexerScore MatmulWO MoECompute MoEGPT
        MoEGateMM MoeFusedSwiGlu RingIndexerScoreDsa UnifiedRoutedExpertFfn""",
    Family.CONV: "Conv3d QkvCausalConv1dSilu",
    Family.ATTENTION: """
        ChunkGdn ChunkGdnPrep ChunkGdnScan FusedMSDA FusedRecurrentGatedDeltaRule GatedDeltaAttnSeq
        MSDA PrepareChunkRecurrence RecurrentChunkScan SparseSDPA SparseSDPAMsa""",
    Family.NORM: """
        MhcSplitSinkhorn MorehGroupNormBackwardGammaBetaGrad MorehGroupNormBackwardInputGrad
        MorehLayerNormBackwardGammaBetaGrad MorehLayerNormBackwardInputGrad RunningStatistics""",
    Family.SOFTMAX: "AttnResGatherSoftmax MorehSoftmaxBackward",
    Family.REDUCTION: """
        ChainAffineTransforms CsaCompression MorehBiasAddBackward MorehDotBackward
        MorehMeanBackward MorehNormBackward MorehSumBackward NonZeroIndices""",
    Family.SAMPLING: "DeepseekGroupedGate ManualSeed",
    Family.POOL: "Rotate",
    Family.ELEMENTWISE: """
        BinaryBackward IsIn MorehArange MorehNllLossBackward MorehNllLossUnreducedBackward RgbToYuv
        UnaryBackward""",
    Family.EMBEDDING: "EmbeddingBackward",
    Family.FFT: "ApplyTwiddles ApplyTwiddlesXl FFT FftRadixPass",
    Family.LAYOUT: """
        CompressorStateSelect CsaStatePreparation Extract Insert MorehGetItem PerTokenCastBack
        PerTokenCastToFp8 SelectFinalCarry""",
    Family.MOVEMENT: "DramPrefetcherConsumer DramPrefetcherValidator",
    Family.HALO: "NpHaloScatter",
    Family.CACHE: "NlpKVCacheLoadSlice PackScaledFp8KvCache ZeroPaddedKvCache",
    # These run the user's own kernels, or are ttnn's examples and debugging aids.
    Family.OTHER: """
        ApplyDeviceDelay Example ExampleMultipleReturn ExecuteTestHang FusionDispatch Generic""",
}

# Their tensors are capacities: how many rows, experts or keys a call touches is data on the device.
# An expert that was sent no tokens is skipped, weights and all.
CAPACITIES = """
    AllToAllCombine Combine CombineFabric2d Dispatch DispatchFabric2d Extract HybridRoutedExpertFfn
    IndexerScore Insert MoECompute MoEGPT MoeFusedSwiGlu NonZeroIndices PostCombineReduce
    RingIndexerScoreDsa SelectiveReduceCombine UnifiedRoutedExpertFfn ZeroPaddedKvCache"""

# They write all of their output, but may read little or none of a large input, such as a cache.
READ_IN_PART = """
    AttnMatmul CompressorStateSelect FusedMSDA GroupAttnMatmul MSDA MoeHashGate MorehArange
    MorehGetItem MorehNllLossStep1 MorehNllLossStep2 NlpKVCacheLoadSlice NpHalo SelectFinalCarry
    SliceReshardAsync SparseSDPA SparseSDPAMsa Uniform"""
