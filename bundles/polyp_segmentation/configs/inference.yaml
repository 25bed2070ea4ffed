network_def: {}
weights: model.pt
