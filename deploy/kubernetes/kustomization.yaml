apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [settings.yaml, worker.yaml]  # Add serve.yaml for decisions over HTTP, and ui.yaml for the results pages.
images:
  - name: adbandit
    newName: adbandit  # Where you pushed the image.
    newTag: 0.3.0
