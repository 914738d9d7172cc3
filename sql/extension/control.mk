DATA += sql/extension/idgen--1.0.control
