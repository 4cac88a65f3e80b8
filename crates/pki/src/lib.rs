//! Certificates, tokens and kubeconfig files.
