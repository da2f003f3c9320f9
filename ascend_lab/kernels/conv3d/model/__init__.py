"""What all views of conv3d share: the layer as a GEMM, the split over cores, the buffers and the rules."""
