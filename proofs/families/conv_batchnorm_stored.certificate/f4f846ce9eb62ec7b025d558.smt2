; What was simplified in the meaning of BatchNormalization.
; `unsat` shows: (sqrt(variance[i1] + 1/4) = 0) = false and (2 = 2) = true and (0 <= variance[i1] + 1/4) = true
(set-logic ALL)
(declare-fun i1 () Int)
(assert (and (<= 0 i1) (< i1 2)))
(declare-fun x1 (Int) Real)
(define-fun t1 () Real (x1 i1))
(assert (> t1 0.0))
(define-fun t2 () Real (+ t1 (/ 1.0 4.0)))
(declare-fun sqrt_1 (Real) Real)
(define-fun t3 () Real (sqrt_1 t2))
(assert (> t3 0.0))
(assert (not (and (= (= t3 0.0) false) (and (= (= 2 2) true) (= (<= 0.0 t2) true)))))
(check-sat)
