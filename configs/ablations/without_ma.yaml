# Ablation, after msiranet: PVTv2's own attention in stages 1 and 2.
+network_args: {attention: none}
