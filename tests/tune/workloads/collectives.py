"""A made-up workload on part of a mesh."""

import numpy as np
import ttnn

ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
whole = ttnn.open_mesh_device(ttnn.MeshShape(2, 4))
row = whole.create_submesh(ttnn.MeshShape(1, 4))
values, split = np.zeros((1, 1, 32, 512), np.float32), ttnn.ShardTensorToMesh(row, 3)
x = ttnn.Tensor(values, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, mesh_mapper=split).to(row)
ttnn.all_gather(x, dim=3)
cores = ttnn.num_cores_to_corerangeset(64, row.compute_with_storage_grid_size())
semaphores = [ttnn.create_global_semaphore(row, cores, 0) for _ in range(2)]
ttnn.experimental.all_gather_async(
    x, dim=3, multi_device_global_semaphore=semaphores, topology=ttnn.Topology.Linear
)
ttnn.close_mesh_device(row)
ttnn.close_mesh_device(whole)
