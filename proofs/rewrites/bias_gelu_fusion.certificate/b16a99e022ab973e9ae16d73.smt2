; What was simplified in the meaning of com.microsoft.BiasGelu.
; `unsat` shows: (sqrt(2) = 0) = false and (N = N) = true and (0 <= 2) = true and 1*-1 = -1
(set-logic ALL)
(declare-fun sqrt_1 (Real) Real)
(define-fun t1 () Real (sqrt_1 2.0))
(assert (> t1 0.0))
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(assert (not (and (and (= (= t1 0.0) false) (= (= n1 n1) true)) (and (= (<= 0.0 2.0) true) (= (* 1.0 (- 1.0)) (- 1.0))))))
(check-sat)
